"""Settings for files, webhooks and vendors' APIs."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import NoDecode

from factmill.models.fields import Section
from factmill.processors.normalize.schemas import compile_schema
from factmill.settings.credentials import Credential

_SITE = re.compile(r"https?://[^\s/@?#]+(?:/[^\s?#]*)?")


class Sender(Section):
    webhook_secret: SecretStr | None = Field(None, description="The secret or token that its webhooks are set up with.")


class Tracker(Sender):
    url: str | None = Field(None, description="The site's address, for `sync`.")
    token: Credential = Field(None, description="A token that may read its API, for `sync`.")
    projects: Annotated[list[str], NoDecode] = Field(
        [], description="The projects to sync, separated by commas. Unset: all of the token's."
    )

    @field_validator("url")
    @classmethod
    def _site(cls, url: str | None) -> str | None:
        if url is not None and not _SITE.fullmatch(url):
            raise ValueError("write it as https://host or https://host/path, with no user name, password or query")
        return url and re.sub(r"(?:/api(?:/v4)?)?/*$", "", url, count=1)

    @field_validator("projects", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        if isinstance(given, str):
            return json.loads(given) if given.startswith("[") else given.replace(",", " ").split()
        return given


class SourceSettings(Section):
    gitlab: Tracker = Tracker()
    youtrack: Tracker = Tracker()
    github: Sender = Sender()
    jira: Sender = Sender()
    alertmanager: Sender = Sender()
    debezium: Sender = Sender()

    @field_validator("schemas", mode="before", check_fields=False)
    @classmethod
    def _read_schemas(cls, given: Any) -> Any:
        return {kind: _schema(kind, each) for kind, each in given.items()} if isinstance(given, dict) else given


def _schema(kind: str, given: Any) -> Any:
    try:
        schema = json.loads(Path(given).read_bytes()) if isinstance(given, str | Path) else given
        if isinstance(schema, dict):
            compile_schema(schema)
    except OSError as error:
        raise ValueError(f"{kind}: cannot read {given}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{kind}: {error}") from None
    return schema
