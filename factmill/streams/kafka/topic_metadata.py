"""Asking the brokers for topics' ids. Version 10 of the metadata request has them, and aiokafka stops at version 5."""

import base64
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import msgspec
from aiokafka import errors
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    AbstractType,
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Schema,
    TaggedFields,
)

_NO_ID = bytes(16)
_TEXT = CompactString("utf-8")
_NOT_THERE = (errors.UnknownTopicOrPartitionError, errors.LeaderNotAvailableError)


class TopicInfo(msgspec.Struct, frozen=True):
    """A topic as the brokers have it."""

    id: str
    """A topic that is deleted and created again gets a new id. It is empty on brokers older than Kafka 2.8."""
    partitions: int


def ids_differ(first: str, second: str) -> bool:
    """Tell whether two ids are both known, and belong to different topics."""
    return bool(first and second and first != second)


class _Uuid(AbstractType[bytes]):
    @classmethod
    def encode(cls, value: bytes) -> bytes:
        return value

    @classmethod
    def decode(cls, data: BytesIO) -> bytes:
        return data.read(len(_NO_ID))


class _ResponseV10(Response):
    API_KEY = 3
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        (
            "brokers",
            CompactArray(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), ("tags", TaggedFields)),
        ),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            CompactArray(
                ("error_code", Int16),
                ("topic", _TEXT),
                ("topic_id", _Uuid),
                ("is_internal", Boolean),
                (
                    "partitions",
                    CompactArray(
                        ("error_code", Int16),
                        ("partition", Int32),
                        ("leader", Int32),
                        ("leader_epoch", Int32),
                        ("replicas", CompactArray(Int32)),
                        ("isr", CompactArray(Int32)),
                        ("offline_replicas", CompactArray(Int32)),
                        ("tags", TaggedFields),
                    ),
                ),
                ("topic_authorized_operations", Int32),
                ("tags", TaggedFields),
            ),
        ),
        ("cluster_authorized_operations", Int32),
        ("tags", TaggedFields),
    )


class _RequestV10(RequestStruct):
    API_KEY = 3
    API_VERSION = 10
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _ResponseV10
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _Uuid), ("topic", _TEXT), ("tags", TaggedFields))),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        ("tags", TaggedFields),
    )


class TopicsRequest(Request[MetadataRequest_v4 | _RequestV10]):
    """Asks for topics by name, and never makes the broker create one."""

    API_KEY = 3

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)

    def build(self, request_struct_class: type[RequestStruct]) -> RequestStruct:
        if request_struct_class is MetadataRequest_v4:
            return MetadataRequest_v4(topics=self._names, allow_auto_topic_creation=False)
        return _RequestV10(
            topics=[(_NO_ID, name, {}) for name in self._names],
            allow_auto_topic_creation=False,
            include_cluster_authorized_operations=False,
            include_topic_authorized_operations=False,
            tags={},
        )


def topics_in(response: Any) -> dict[str, TopicInfo]:
    """Return the topics that exist, by name. Raises the broker's error for a topic that it would not describe."""
    found = {}
    for topic in response.to_object()["topics"]:
        error = errors.for_code(topic["error_code"])
        if error is errors.NoError:
            found[topic["topic"]] = TopicInfo(_spelled(topic.get("topic_id", _NO_ID)), len(topic["partitions"]))
        elif error not in _NOT_THERE:
            raise error(topic["topic"])
    return found


def _spelled(topic_id: bytes) -> str:
    """Spell an id as Kafka's own tools do."""
    if topic_id == _NO_ID:
        return ""
    return base64.urlsafe_b64encode(topic_id).decode().rstrip("=")
