"""Setting some entries of topics' configurations. The only request that aiokafka has resets all the others."""

from collections.abc import Mapping

from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Int8, Int16, Int32, Schema, String

_INCREMENTAL_ALTER_CONFIGS = 44
_SET = 0
_TEXT = String("utf-8")


class _ConfigResponseV0(Response):
    API_KEY = _INCREMENTAL_ALTER_CONFIGS
    API_VERSION = 0
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("responses", Array(("error_code", Int16), ("error_message", _TEXT), ("type", Int8), ("name", _TEXT))),
    )


class _ConfigRequestV0(RequestStruct):
    API_KEY = _INCREMENTAL_ALTER_CONFIGS
    API_VERSION = 0
    RESPONSE_TYPE = _ConfigResponseV0
    SCHEMA = Schema(
        (
            "resources",
            Array(
                ("type", Int8),
                ("name", _TEXT),
                ("configs", Array(("name", _TEXT), ("operation", Int8), ("value", _TEXT))),
            ),
        ),
        ("validate_only", Boolean),
    )


class SetConfigsRequest(Request[_ConfigRequestV0]):
    """Sets the given entries of each topic, by the topic's name."""

    API_KEY = _INCREMENTAL_ALTER_CONFIGS

    def __init__(self, changes: Mapping[str, Mapping[str, str]]) -> None:
        self._changes = changes

    def build(self, request_struct_class: type[RequestStruct]) -> RequestStruct:
        resources = []
        for topic, config in self._changes.items():
            entries = [(name, _SET, value) for name, value in config.items()]
            resources.append((ConfigResourceType.TOPIC, topic, entries))
        return _ConfigRequestV0(resources=resources, validate_only=False)
