"""What a topic says before its payload is read: whether to read it, by which rule, and whose it is."""

import re
from enum import Enum, auto

import msgspec
from msgspec.structs import replace

from sentinel.ingest.decode.device_topics import Senders, has_layout, place_of
from sentinel.ingest.decode.rejections import ROUTINE_REASONS
from sentinel.ingest.decode.topic_rules import TopicRule, fields_in, filters_pattern
from sentinel.ingest.http.push import OTLP_PATH, REMOTE_WRITE_PATH
from sentinel.ingest.settings import IngestSettings

SPARKPLUG_ROOT = "spBv1.0/"
_OWN_OUTPUT = "sentinel/"
_TASMOTA = re.compile(r"(?:tele|stat)/([^/]+)/([A-Z]\w*)|([^/]+)/(?:tele|stat)/([A-Z]\w*)")
_ESPHOME = re.compile(r"(?!homeassistant/)([^/]+)/((?:sensor|binary_sensor|switch|number)/[^/]+)/state")
# Under these first levels, the second is a device and the rest is a part of it.
_DEVICE_ROOTS = frozenset({"telegraf", "collectd", "shellies", "homie"})
# These first levels only say what kind of message follows.
_FORMAT_ROOTS = frozenset({"metrics", "zigbee2mqtt", "prometheus", "graphite", "influx"})
_NUMBERED = re.compile(r"\d\d|(?<!\.)\d$")  # a first level such as `plug7` is one of many


class Family(Enum):
    """Senders whose conventions matter, as their topics give them away."""

    OWN = auto()
    TASMOTA = auto()
    ZIGBEE = auto()
    SPARKPLUG = auto()
    OTHER = auto()


class Route(msgspec.Struct, frozen=True, eq=False):
    """How to read a topic. All topics that are read alike share one."""

    family: Family = Family.OTHER
    rule: TopicRule | None = None
    name_fields: tuple[str, ...] = ()  # what the rule names the entity and the series after
    time_field: str | None = None
    is_plain_own: bool = False  # the own payload is expected, and no rule changes its meaning
    senders: Senders | None = None  # for a device's topic, which no known root and no rule gives to an entity
    kept: tuple[str, ...] = ()  # fields that are values, however much they look like a sender's id


OWN_OUTPUT = Route()
IGNORED = Route()


class Router:
    def __init__(self, settings: IngestSettings) -> None:
        self._ignored = filters_pattern(settings.ignore_topics + settings.also_ignore_topics)
        self._ruled = [(filters_pattern([rule.topic]), _routes(rule, settings)) for rule in settings.rules]
        self._unruled = _routes(None, settings)

    def route(self, topic: str) -> Route:
        if topic.startswith(_OWN_OUTPUT):
            return OWN_OUTPUT
        if self._ignored.fullmatch(topic):
            return IGNORED
        family = family_of(topic)
        routes = next((routes for pattern, routes in self._ruled if pattern.fullmatch(topic)), self._unruled)
        if family is Family.OTHER and Senders.ONE in routes and (locate(topic) == (topic, "") or has_layout(topic)):
            return routes[place_of(topic).senders]
        return routes[family]


def _routes(rule: TopicRule | None, settings: IngestSettings) -> dict[Family | Senders, Route]:
    plain = Route(kept=settings.keep_series)
    if rule:
        time_field = next(iter(fields_in(rule.time)), None)
        plain = Route(Family.OTHER, rule, fields_in(rule.entity, rule.series), time_field, kept=plain.kept + rule.keep)
    routes: dict[Family | Senders, Route] = {
        family: replace(plain, family=family, is_plain_own=family is Family.OWN and not rule) for family in Family
    }
    if not (rule and (rule.entity or rule.series)):
        routes |= {senders: replace(plain, senders=senders) for senders in Senders}
    return routes


def family_of(topic: str) -> Family:
    if topic.startswith("metrics/"):
        return Family.OWN
    if topic.startswith(SPARKPLUG_ROOT):
        return Family.SPARKPLUG
    if topic.startswith("zigbee2mqtt/"):
        return Family.ZIGBEE
    return Family.TASMOTA if _TASMOTA.fullmatch(topic) else Family.OTHER


def pattern_of(topic: str) -> str:
    """The filter for the topics that are most likely of the same kind.

    >>> [pattern_of(topic) for topic in ("collectd/web1/load/load", "plug7/power", "spBv1.0/a", "/v1/metrics")]
    ['collectd/+/+/+', '+/+', 'spBv1.0/+', '/v1/metrics']
    """
    if topic in (OTLP_PATH, REMOTE_WRITE_PATH):
        return topic
    root = topic.partition("/")[0]
    return ("+" if _NUMBERED.search(root) else root) + "/+" * topic.count("/")


def is_fault(reason: str, topic: str) -> bool:
    """Text among the values is routine, except in Sentinel's own payload."""
    return reason not in ROUTINE_REASONS or (reason == "skipped_value" and topic.startswith("metrics/"))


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
