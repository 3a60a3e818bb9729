"""What extract sends to match."""

from factmill.models.rules import Rules
from factmill.processors.messages import Version
from factmill.processors.notes import Address, Body, Party


def wording_of(version: Version, text: tuple[str, str], role: str, party: Party, rules: Rules) -> dict[Address, Body]:
    return {}
