"""What a topic says before its payload is read: whether to read it, by which rule, and whose it is."""

import re
from enum import Enum, auto

import msgspec

from sentinel.ingest.decode.topic_rules import TopicRule, fields_in, filters_pattern
from sentinel.ingest.settings import IngestSettings

_OWN_OUTPUT = "sentinel/"
_TASMOTA = re.compile(r"(?:tele|stat)/([^/]+)/([A-Z]\w*)|([^/]+)/(?:tele|stat)/([A-Z]\w*)")
_ESPHOME = re.compile(r"(?!homeassistant/)([^/]+)/((?:sensor|binary_sensor|switch|number)/[^/]+)/state")
# Under these first levels, the second is a device and the rest is a part of it.
_DEVICE_ROOTS = frozenset({"telegraf", "collectd", "shellies", "homie"})
# These first levels only say what kind of message follows.
_FORMAT_ROOTS = frozenset({"metrics", "zigbee2mqtt", "prometheus", "graphite", "influx"})


class Family(Enum):
    """Senders whose conventions matter, as their topics give them away."""

    OWN = auto()
    TASMOTA = auto()
    ZIGBEE = auto()
    OTHER = auto()


class Route(msgspec.Struct, frozen=True, eq=False):
    """How to read a topic. All topics that are read alike share one."""

    family: Family = Family.OTHER
    rule: TopicRule | None = None
    name_fields: tuple[str, ...] = ()  # what the rule names the entity and the series after
    time_field: str | None = None
    is_plain_own: bool = False  # the own payload is expected, and no rule changes its meaning


OWN_OUTPUT = Route()
IGNORED = Route()


class Router:
    def __init__(self, settings: IngestSettings) -> None:
        self._ignored = filters_pattern(settings.ignore_topics + settings.also_ignore_topics)
        self._ruled = [(filters_pattern([rule.topic]), _routes(rule)) for rule in settings.rules]
        self._unruled = _routes(None)

    def route(self, topic: str) -> Route:
        if topic.startswith(_OWN_OUTPUT):
            return OWN_OUTPUT
        if self._ignored.fullmatch(topic):
            return IGNORED
        family = family_of(topic)
        for pattern, routes in self._ruled:
            if pattern.fullmatch(topic):
                return routes[family]
        return self._unruled[family]


def _routes(rule: TopicRule | None) -> dict[Family, Route]:
    if rule is None:
        return {family: Route(family, is_plain_own=family is Family.OWN) for family in Family}
    time_field = next(iter(fields_in(rule.time)), None)
    return {family: Route(family, rule, fields_in(rule.entity, rule.series), time_field) for family in Family}


def family_of(topic: str) -> Family:
    if topic.startswith("metrics/"):
        return Family.OWN
    if topic.startswith("zigbee2mqtt/"):
        return Family.ZIGBEE
    return Family.TASMOTA if _TASMOTA.fullmatch(topic) else Family.OTHER


def locate(topic: str) -> tuple[str, str]:
    """The entity of a message that names its own series, and the rest of the topic, which may be empty."""
    root, _, rest = topic.partition("/")
    if root in _FORMAT_ROOTS and rest:
        return rest, ""
    if device := _TASMOTA.fullmatch(topic):
        part = device[2] or device[4]
        return device[1] or device[3], "" if part in ("SENSOR", "STATE") else part
    if root in _DEVICE_ROOTS and rest[:1] not in ("", "/"):
        entity, _, part = rest.partition("/")
        return entity, part
    if device := _ESPHOME.fullmatch(topic):
        return device[1], device[2]
    return topic, ""


def locate_value(topic: str) -> tuple[str, str]:
    """The entity and the series of a value that only its topic names."""
    entity, series = locate(topic)
    if series:
        return entity, series
    owner, _, series = entity.partition("/") if topic.startswith("metrics/") else entity.rpartition("/")
    return (owner, series) if owner and series else (entity, "value")
