"""The relationships as GraphML, for Gephi, yEd, Neo4j or NetworkX."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import escape, quoteattr

import msgspec

from factmill.processors.topics import RELATIONSHIPS
from factmill.streams.engine import Engine

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# XML allows these, but a terminal would obey them.
_CONTROL = re.compile("[\r\x7f-\x9f]")
_ATTRIBUTES = {
    "node": {"name": "string", "kind": "string", "scope": "string"},
    "edge": {"type": "string", "label": "string", "confidence": "double", "rule": "string", "words": "string"},
}


def graphml(engine: Engine, scope: str | None) -> Iterator[bytes]:
    """Yield the document's lines. A node's id is its name, with its scope in front when all scopes are written."""
    return (_without_controls(line).encode() for line in _lines(engine, scope))


def _without_controls(line: str) -> str:
    line = _NOT_IN_XML.sub("\ufffd", line)
    return _CONTROL.sub(lambda control: f"&#{ord(control[0])};", line)


def _lines(engine: Engine, scope: str | None) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    for element, attributes in _ATTRIBUTES.items():
        for name, kind in attributes.items():
            yield f'<key id="{name}" for="{element}" attr.name="{name}" attr.type="{kind}"/>'
    yield '<graph edgedefault="directed">'
    written: set[str] = set()
    for _, record in engine.current(RELATIONSHIPS, f"{scope}/".encode() if scope else b""):
        link = msgspec.json.decode(record)
        ends = []
        for end, kind in zip(("from", "to"), _kinds(link), strict=True):
            node = quoteattr(link[end] if scope else f"{link['scope']}/{link[end]}")
            ends.append(node)
            if node not in written:
                written.add(node)
                yield f"<node id={node}>{_data({'name': link[end], 'kind': kind, 'scope': link['scope']})}</node>"
        fields = {name: (link | link["evidence"])[name] for name in _ATTRIBUTES["edge"]}
        yield f'<edge id="{link["id"]}" source={ends[0]} target={ends[1]}>{_data(fields)}</edge>'
    yield "</graph>"
    yield "</graphml>"


def _kinds(link: dict[str, str]) -> tuple[str, str]:
    if link["type"] == "related_source":
        return "source", "source"
    if link["type"] == "entity_mentions":
        return "artifact", link["to"].partition(":")[0]
    return "artifact", "artifact"


def _data(fields: dict[str, object]) -> str:
    return "".join(
        f'<data key="{name}">{escape(str(value))}</data>' for name, value in fields.items() if value is not None
    )
