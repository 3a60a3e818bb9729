"""The Atlassian Document Format, as Markdown. A node of an unknown type gives the text inside it."""

from factmill.processors.vendors.part import PayloadPart

_INLINE = ("paragraph", "heading", "codeBlock", "taskItem", "decisionItem", "caption")
_LISTS = ("bulletList", "orderedList", "taskList", "decisionList")
_HEADINGS = {str(level): "#" * level for level in range(1, 7)}


def as_markdown(document: PayloadPart) -> str | None:
    return _node(document).strip() or None


def _node(node: PayloadPart) -> str:
    kind, attributes = node["type"].text, node["attrs"]
    if kind == "text":
        return _linked(node)
    if kind == "hardBreak":
        return "\n"
    if kind == "date":
        return f"{time:%Y-%m-%d}" if (time := attributes["timestamp"].time) else ""
    if not node["content"]:
        return attributes.name("text", "url", "shortName", "alt") or ""
    children = [_node(child) for child in node["content"]]
    if kind in _INLINE:
        return _block(kind, "".join(children), attributes)
    if kind in _LISTS:
        marks = (f"{place}. " if kind == "orderedList" else "- " for place in range(1, len(children) + 1))
        return "\n".join(mark + child.replace("\n", "\n  ") for mark, child in zip(marks, children, strict=True))
    if kind == "tableRow":
        return "| " + " | ".join(" ".join(cell.split()) for cell in children) + " |"
    text = ("\n" if kind in ("table", "listItem") else "\n\n").join(filter(None, [attributes["title"].text, *children]))
    return "> " + text.replace("\n", "\n> ") if kind == "blockquote" else text


def _block(kind: str, text: str, attributes: PayloadPart) -> str:
    if kind == "heading":
        return f"{_HEADINGS.get(attributes['level'].text or '', '#')} {text}"
    if kind == "codeBlock":
        return f"```{attributes['language'].text or ''}\n{text}\n```"
    if kind == "taskItem":
        return f"[{'x' if attributes['state'].text == 'DONE' else ' '}] {text}"
    return text


def _linked(node: PayloadPart) -> str:
    text = node["text"].value if isinstance(node["text"].value, str) else ""
    address = next((mark["attrs"]["href"].text for mark in node["marks"] if mark["type"].text == "link"), None)
    return f"[{text}]({address})" if address and address != text else text
