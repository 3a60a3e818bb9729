"""An artifact's content as a fact's text, and the id that equal texts share."""

import hashlib
import json
import unicodedata
from typing import Any

from factmill.models.artifact import is_blank
from factmill.models.rules import Dedup

_HEADLINES = ("title", "description", "message")


def fact_text(content: Any) -> tuple[str, str]:
    """Return a fact's content and body, from an artifact's content. No text is dropped."""
    if isinstance(content, str):
        return content, ""
    if isinstance(content, dict):
        prose = [name for name in _HEADLINES if type(text := content.get(name)) is str and text and not text.isspace()]
        if len(prose) == len(content) == 1:
            return content[prose[0]], ""
        if prose:
            return content[prose[0]], _body(content, prose)
    return json.dumps(content, sort_keys=True, ensure_ascii=False), ""


def _body(content: dict[str, Any], prose: list[str]) -> str:
    """Return the prose fields after the first, and then a line for each other field."""
    paragraphs = [content[name] for name in prose[1:]]
    if len(prose) < len(content):
        others = _in_order(content.keys() - prose)
        lines = [f"{name}: {_plain(content[name])}" for name in others if not is_blank(content[name])]
        if lines:
            paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def fact_id(scope: str, parent: str | None, content: Any, text: tuple[str, str], rule: Dedup) -> str:
    """Return the id of the fact with this text.

    The id comes from the text, not the artifact, so that one partition owns every record about a fact.
    """
    headline, body = text
    is_flat = isinstance(content, dict) and headline[0] != "{" and {*map(type, content.values())} == {str}
    if not (is_flat or isinstance(content, str)):
        # Rendering escapes or wraps the strings inside, so they are folded first.
        headline, body = fact_text(_fold_inside(content, rule.keep_case))
    body = _fold(body, rule.keep_case) if body and rule.compare == "full" else ""
    compared = f"{scope}\0{parent or ''}\0{_fold(headline, rule.keep_case)}\0{body}"
    return "fact-" + hashlib.md5(compared.encode(), usedforsecurity=False).hexdigest()


def _fold(text: str, keep_case: bool) -> str:
    text = " ".join(text.split())
    return unicodedata.normalize("NFC", text if keep_case else text.lower())


def _fold_inside(value: Any, keep_case: bool) -> Any:
    if isinstance(value, str):
        return _fold(value, keep_case)
    if isinstance(value, list):
        return [_fold_inside(item, keep_case) for item in value]
    if isinstance(value, dict):
        return {name: _fold_inside(item, keep_case) for name, item in value.items()}
    return value


def _plain(value: Any, nested: bool = False) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        items = ", ".join(_plain(item, nested=True) for item in value)
        return f"[{items}]" if nested else items
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_plain(value[name], nested=True)}" for name in _in_order(value)) + "}"
    return json.dumps(value)


def _in_order(names: Any) -> list[str]:
    return sorted(names, key=lambda name: (name.lower(), name))
