"""Finds where a device's name ends in a topic, so that all its topics lead to one entity.

No level is dropped that could tell two devices apart: what is not in the entity goes into the series' name.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from sentinel.ingest.formats.identifiers import may_be_clock, role_of, words_of


class Senders(Enum):
    """How many devices a topic seems to serve, which decides what in a payload may tell them apart."""

    ONE = auto()
    LIKELY_ONE = auto()
    UNKNOWN = auto()
    MANY = auto()


class Place(NamedTuple):
    entity: str
    part: str = ""  # of the device, or the name of a lone value
    senders: Senders = Senders.ONE


# Conventions that the levels' words do not give away. The groups are the entity's pieces, and last the part.
_LAYOUTS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"((?:.+/)?[NW]/[0-9a-f]{6,}/\w+/\d+)/(.+)",  # Victron: portal, service and instance
        r"(zwave[^/]*/.+?)/((?:\w+/endpoint_\d+|\d+/\d+)/.+|status|lastActive|nodeinfo)",
        r"(homeassistant/[^/]+/[^/]+)/(.+)",
        r"([^/]+)/((?:light|fan|cover|valve)/[^/]+|(?:climate|fan|cover|valve)/[^/]+/[^/]+)/state",  # ESPHome
        r"homie/5/([^/]+)/(.+)",
        r"shellies/([^/]+)/((?:events|status)/.+)",
        r"(frigate/[^/]+)/(.+)",
        r"(rtl_433/[^/]+)/devices(/.+)/([^/]+)",
    )
]
_MESH = re.compile(r"(msh)/.+/json/.+")  # any node's messages come through any gateway

# Levels that say what kind of message follows.
_CHANNELS = frozenset(
    {"status", "state", "event", "events", "telemetry", "tele", "data", "up", "uplink", "rpc", "json"}
    | {"shadow", "update", "accepted", "report", "reported", "messages", "message", "readings", "measurements"}
)
# These too, but their numbers may be others under the same keys, such as a rating or a mean.
_ASIDES = frozenset({"info", "attributes", "stats", "heartbeat", "health", "diagnostics"})
_KINDS = _CHANNELS | _ASIDES
_OF_MANY = frozenset({"data", "telemetry", "readings", "measurements", "up", "uplink"})
_COLLECTION = re.compile(r"(?:device|thing|node)s?", re.IGNORECASE)
_HARDWARE_ID = re.compile(r"(?:.*[-_!]|0x)?(?=[a-f]*\d)(?:[0-9a-f]{12,16}|(?:[0-9a-f]{2}:){5}[0-9a-f]{2})", re.I)
_PART = re.compile(r"(?:ch|channel|phase|mppt|string)[-_]?\d{1,2}|[a-z]+\d?:\d{1,3}", re.IGNORECASE)
_COMPONENT = re.compile(
    "sys|system|wifi|eth|ble|cloud|mqtt|ws|radio|network|device|controls|gps|battery|input|output|grid|pv|ac|dc"
)
_INDEX = re.compile(r"\d{1,2}")
_NUMBERED = re.compile(r".*\d")
# A relay, a place, or a plural.
_CROWD = re.compile(
    r"""\b(?:gw|gateway|hub|bridge|collector|receiver|r?pi|rtu|modbus|ble|rf|lora|iot|app|scan|all|fleet|site|plant
    |factory|farm|building|warehouse|home|line|floor|zone|rack)\b|^(?:sensor|device|data|telemetry|uplink)$
    |(?<!event)(?<!message)(?<!log)(?<![su])s$""",
    re.VERBOSE,
)
_EQUIPMENT = re.compile(
    r"""\b(?:pump|motor|valve|tank|fan|battery|pack|module|panel|charger|robot|vehicle|truck|car|camera|freezer|fridge
    |boiler|turbine|slave|transmitter|tracker|equipment|plug|lamp|door|disk|drive|gpu|server|host|inverter|ups|oven
    |heater|compressor|generator|thermostat|printer|press)(?:[ ](?:\d+|id|no|number|serial|sn))*$""",
    re.VERBOSE,
)
_QUANTITY = re.compile(
    r"""\b(?:temp|temperature|humidity|pressure|voltage|volts?|current|amps?|power|watts?|energy|frequency|soc|charge
    |level|speed|rpm|flow|rate|load|usage|rssi|snr|signal|lux|illuminance|co|moisture|weight|distance|capacity|yield
    |consumption|production|count|total|percent|factor|efficiency|mode|uptime|version|latency|battery|bytes
    |octets|packets)
    (?:[ ]\w{1,3})?$""",
    re.VERBOSE,
)


def place_of(topic: str) -> Place:
    """For a message whose fields name its series."""
    if mesh := _MESH.fullmatch(topic):
        return Place(mesh[1], "", Senders.MANY)
    if place := _by_layout(topic):
        return place._replace(part=_without_channels(place.part.split("/")))
    levels = topic.removesuffix("/").split("/")
    end = _end_of_device(levels)
    if end == 0:
        return Place(topic, "", _senders(levels, []))
    part = _without_channels(levels[end:])
    senders = _senders(levels[:end], levels[end:]) if _KINDS.issuperset(levels[end:]) else Senders.ONE
    return Place("/".join(levels[:end]), part, senders)


def place_of_value(topic: str) -> Place:
    """For a value that only its topic names."""
    if place := _by_layout(topic):
        return place
    levels = topic.split("/")
    if len(levels) > 2 and levels[-1] in ("value", "state") and _names_a_value(levels[:-1], levels[-1]):
        levels.pop()
    end = _end_of_device(levels[:-1]) or len(levels) - 1
    entity = "/".join(levels[:end])
    return Place(entity, "/".join(levels[end:])) if entity and levels[-1] else Place(topic, "value")


def has_layout(topic: str) -> bool:
    return _by_layout(topic) is not None


def is_equipment(name: str) -> bool:
    """Whether it ends in a kind of machine, with or without a number or `id`."""
    return bool(_EQUIPMENT.search(words_of(name)))


def names_a_quantity(level: str) -> bool:
    return bool(_QUANTITY.search(words_of(level)) or role_of(level) or may_be_clock(level))


def _names_a_value(levels: list[str], last: str) -> bool:
    """Whether the level before `value` or `state` is what was measured, unlike in `hall/lamp/state`."""
    if levels[-1] in _KINDS or _COLLECTION.fullmatch(levels[-2]):
        return False
    is_plain_word = not (_NUMBERED.fullmatch(levels[-1]) or _HARDWARE_ID.fullmatch(levels[-1]))
    return names_a_quantity(levels[-1]) or (last == "value" and is_plain_word and _is_device(levels, len(levels) - 1))


def _is_device(levels: list[str], end: int) -> bool:
    last = levels[end - 1]
    return bool(_end_of_device(levels[:end]) or _HARDWARE_ID.fullmatch(last) or _follows_a_collection(levels, end))


def _by_layout(topic: str) -> Place | None:
    found = next(filter(None, (layout.fullmatch(topic) for layout in _LAYOUTS)), None)
    return Place("".join(found.groups()[:-1]), found.groups()[-1]) if found else None


def _end_of_device(levels: list[str]) -> int:
    """How many levels name the device, or 0 if nothing shows that fewer than all do."""
    for end in range(len(levels) - 1, 0, -1):  # from the last, since a gateway's id stands before a device's
        if _follows_a_collection(levels, end) or _HARDWARE_ID.fullmatch(levels[end - 1]):
            following = levels[end]
            is_part = _COMPONENT.fullmatch(following) or _INDEX.fullmatch(following)
            is_own = is_part or following in _KINDS or names_a_quantity(following)
            if is_own and not any(map(_HARDWARE_ID.fullmatch, levels[end:])):
                return end
            break
    end = len(levels)
    while end > 1 and (
        levels[end - 1] in _KINDS
        or _PART.fullmatch(levels[end - 1])
        or (_COMPONENT.fullmatch(levels[end - 1]) and (levels[end - 2] in _KINDS or is_equipment(levels[end - 2])))
    ):
        end -= 1
    return end if end < len(levels) and any(levels[:end]) else 0


def _follows_a_collection(levels: list[str], end: int) -> bool:
    return end > 1 and bool(_COLLECTION.fullmatch(levels[end - 2]))


def _without_channels(levels: list[str]) -> str:
    """Only those that lead: further on, `status` may be a device's."""
    start = next((at for at, level in enumerate(levels) if level not in _CHANNELS), len(levels))
    return "/".join(levels[start:])


def _senders(device: list[str], channels: list[str]) -> Senders:
    name = device[-1]
    if _CROWD.search(words_of(name)):
        return Senders.MANY
    if _follows_a_collection(device, len(device)):
        return Senders.ONE
    if _HARDWARE_ID.fullmatch(name):  # of a device, or of a gateway
        return Senders.UNKNOWN
    if _NUMBERED.fullmatch(name):
        return Senders.LIKELY_ONE
    is_general = _OF_MANY.intersection(channels) or len(device) + len(channels) == 1 or names_a_quantity(name)
    return Senders.MANY if is_general and len(device) < 3 and not is_equipment(name) else Senders.UNKNOWN
