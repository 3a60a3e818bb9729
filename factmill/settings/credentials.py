"""A secret that is sent in a header. httpx would refuse a bad one with an error that quotes it."""

import re
from typing import Annotated

from pydantic import AfterValidator, SecretStr


def _check_credential(secret: SecretStr | None) -> SecretStr | None:
    if not secret:
        return None
    text = secret.get_secret_value().strip()
    if not re.fullmatch("[!-~]*", text):
        raise ValueError("has a space or a character that no token has")
    return SecretStr(text) if text else None


Credential = Annotated[SecretStr | None, AfterValidator(_check_credential)]
