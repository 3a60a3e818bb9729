"""The Atlassian Document Format, as Markdown. A node of an unknown type gives the text inside it."""

from factmill.processors.vendors.part import PayloadPart

_INLINE = ("paragraph", "heading", "codeBlock", "taskItem", "decisionItem", "caption")
_LISTS = ("bulletList", "orderedList", "taskList", "decisionList")
_HEADINGS = {str(level): "#" * level for level in range(1, 7)}


def as_markdown(document: PayloadPart) -> str | None:
    """Return a document as Markdown, or None if it has no text."""
    return _node(document).strip() or None


def _node(node: PayloadPart) -> str:
    kind = node["type"].text
    attributes = node["attrs"]
    if kind == "text":
        return _linked(node)
    if kind == "hardBreak":
        return "\n"
    if kind == "date":
        time = attributes["timestamp"].time
        return f"{time:%Y-%m-%d}" if time else ""
    if not node["content"]:
        return attributes.name("text", "url", "shortName", "alt") or ""
    return _container(kind, [_node(child) for child in node["content"]], attributes)


def _container(kind: str | None, children: list[str], attributes: PayloadPart) -> str:
    if kind in _INLINE:
        return _block(kind, "".join(children), attributes)
    if kind in _LISTS:
        return _list(children, is_ordered=kind == "orderedList")
    if kind == "tableRow":
        return "| " + " | ".join(" ".join(cell.split()) for cell in children) + " |"
    separator = "\n" if kind in ("table", "listItem") else "\n\n"
    text = separator.join(part for part in (attributes["title"].text, *children) if part)
    if kind == "blockquote":
        return "> " + text.replace("\n", "\n> ")
    return text


def _list(items: list[str], is_ordered: bool) -> str:
    lines = []
    for number, item in enumerate(items, 1):
        mark = f"{number}. " if is_ordered else "- "
        lines.append(mark + item.replace("\n", "\n  "))
    return "\n".join(lines)


def _block(kind: str, text: str, attributes: PayloadPart) -> str:
    if kind == "heading":
        return f"{_HEADINGS.get(attributes['level'].text or '', '#')} {text}"
    if kind == "codeBlock":
        return f"```{attributes['language'].text or ''}\n{text}\n```"
    if kind == "taskItem":
        box = "[x]" if attributes["state"].text == "DONE" else "[ ]"
        return f"{box} {text}"
    return text


def _linked(node: PayloadPart) -> str:
    text = node["text"].value if isinstance(node["text"].value, str) else ""
    address = next((mark["attrs"]["href"].text for mark in node["marks"] if mark["type"].text == "link"), None)
    if address and address != text:
        return f"[{text}]({address})"
    return text
