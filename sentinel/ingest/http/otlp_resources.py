"""Finds the entity and its labels in the attributes of an OpenTelemetry resource."""

import re
from collections.abc import Sequence

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from sentinel.ingest.formats import limits
from sentinel.ingest.formats.names import Tags

_MOST_ATTRIBUTES = 256
_LONGEST_LABEL = 256
_RANDOM = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}", re.IGNORECASE)
_ADDRESS = re.compile(r".+:\d+")
_UNNAMED = "unknown_service"
_NO_LABELS = ("process.command", "telemetry.")  # a command line may hold a password


def tags_of(attributes: Sequence[KeyValue]) -> Tags:
    """Raises RejectedError."""
    limits.check_count(len(attributes), _MOST_ATTRIBUTES, "attributes")
    return tuple({attribute.key: _text(attribute.value) for attribute in attributes}.items())


def identify_resource(attributes: Tags) -> tuple[str, Tags]:
    """The entity is `service/host/instance`, as far as those are given, so that each process is missed by itself."""
    given = dict(attributes)
    service, instance = given.get("service.name", ""), given.get("service.instance.id", "")
    host = given.get("k8s.pod.name") or given.get("host.name", "")
    labels = sorted((key, text[:_LONGEST_LABEL]) for key, text in attributes if text and not key.startswith(_NO_LABELS))
    if _ADDRESS.fullmatch(instance) and (not host or instance.startswith(f"{host}:")):
        return instance, tuple(labels)  # a target that a collector scrapes, under the name that Prometheus gives it
    # An SDK may make up a new id at each start, which would leave a silent entity behind every time.
    parts = (
        "" if service.startswith(_UNNAMED) else given.get("service.namespace", ""),
        "" if service.startswith(_UNNAMED) else service,
        host,
        "" if _RANDOM.fullmatch(instance) else instance,
    )
    return "/".join(dict.fromkeys(filter(None, parts))) or service, tuple(labels)


def _text(value: AnyValue) -> str:
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value
        case "bool_value":
            return str(value.bool_value).lower()
        case "int_value" | "double_value" as kind:
            return str(getattr(value, kind))
        case "bytes_value":
            return value.bytes_value.hex()
        case "array_value":
            return f"[{','.join(map(_text, value.array_value.values))}]"
        case "kvlist_value":
            return f"[{','.join(f'{each.key}:{_text(each.value)}' for each in value.kvlist_value.values)}]"
    return ""
