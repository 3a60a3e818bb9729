"""Checks a caller's question and its options."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from factmill.errors import UsageError
from factmill.models.fields import explain

RequestT = TypeVar("RequestT", bound=BaseModel)


def parse_request(kind: type[RequestT], /, **given: Any) -> RequestT:
    """Build a request of that kind. Raises UsageError, naming the option that is wrong."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise UsageError(explain(error)) from None
