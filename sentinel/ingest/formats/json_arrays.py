"""Arrays of objects inside a JSON object. An item's place in one says nothing of whose or of when it is."""

import re
from itertools import pairwise
from typing import Any

from sentinel.ingest.decode.cache import cached_by_keys
from sentinel.ingest.formats.identifiers import Role, is_epoch, role_of, tells_devices_apart, words_of
from sentinel.ingest.formats.json_senders import LABELS, is_envelope, label
from sentinel.ingest.formats.reading import Keys
from sentinel.ingest.formats.times import TIME_KEYS

# What names an item, and what names an item's lone value.
NAME_KEYS = ("name", "metric", "n", "key", "label", "variable", "type")
VALUE_KEYS = ("value", "v", "val")

_OF_DEVICES = re.compile(
    r"\b(?:devices?|sensors?|nodes|things|machines|meters|stations|assets|tags|beacons|probes|inverters|hosts"
    r"|readings|measurements|records|results|items|data|payload|messages|list)$"
)
# Their times are not those of samples.
_OF_THE_FUTURE = re.compile("forecast|predict|schedule|hourly|daily|prices|tariff", re.IGNORECASE)


def holds_readings(name: str, items: list[dict[str, Any]]) -> bool:
    """Whether each item is a message in its own right: of some device, or of some moment."""
    if _OF_THE_FUTURE.search(name[-80:]):
        return False
    are_dated = not any(item.keys().isdisjoint(TIME_KEYS) for item in items)
    keys = set(map(_telling_key, items))
    if None in keys:
        return are_dated
    if keys.issubset(NAME_KEYS) and not all(item.keys().isdisjoint(VALUE_KEYS) for item in items):
        return are_dated  # or they are one reading's fields
    return bool(_OF_DEVICES.search(words_of(name[-40:])))


def prefix_of(path: str) -> str:
    """What of an array's path its items' series must keep, so as not to meet those of another array."""
    parent, _, last = path.rpartition(".")
    if not (_OF_DEVICES.search(words_of(last)) or last in ("log", "history", "samples", "values", "points")):
        return path
    return "" if is_envelope(parent) else parent


def with_base_names(items: list[Any]) -> list[Any]:
    """In SenML, a record's `bn` names the device of those that follow it too."""
    if type(items[0]) is dict and "bn" in items[0]:
        for before, item in pairwise(item for item in items if type(item) is dict):
            item.setdefault("bn", before["bn"])
    return items


def by_name(items: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The items under their ids or names, if each has one of its own. Of one item's moments, the latest counts."""
    named: dict[str, Any] = {}
    for item in items:
        key = _telling_key(item)
        if key is None:
            return None
        name = item[key]
        rest = {other: value for other, value in item.items() if other != key}
        name = label(name) if type(name) in LABELS else _inner_id(name)
        if name in named:
            earlier, later = _moment_of(named[name]), _moment_of(rest)
            if not (earlier and later) or earlier == later or _words_in(named[name]) != _words_in(rest):
                return None
            rest = rest if later > earlier else named[name]
        named[name] = rest
    return named


def _moment_of(item: dict[str, Any]) -> float:
    numbers = (item[key] for key in ("t", *TIME_KEYS) if type(item.get(key)) in (int, float))
    return next((number for number in numbers if number < 1e19 and is_epoch(number)), 0)


def _words_in(item: dict[str, Any]) -> list[str]:
    return [value for key, value in item.items() if type(value) is str and key not in VALUE_KEYS]


def _telling_key(item: dict[str, Any]) -> str | None:
    for key in _telling_keys(tuple(item)):
        value = item[key]
        if type(value) is str or (type(value) is int and key not in NAME_KEYS) or _inner_id(value):
            return key
    return None


def _inner_id(value: Any) -> str:
    """Of `{"gateway_ids": {"gateway_id": "roof"}}`."""
    keys = _telling_keys(tuple(value)) if type(value) is dict else ()
    return next((value[key] for key in keys if type(value[key]) is str), "")


@cached_by_keys
def _telling_keys(keys: Keys) -> Keys:
    """Best first. Among the items of one message, the id of a gateway or a port tells them apart too."""
    lasting = sorted(filter(tells_devices_apart, keys), key=lambda key: (words_of(key) == "channel", key))
    of_parts = [key for key in keys if re.fullmatch(r"(?:gateway|gw) ?(?:ids?|eui)|.* ids", words_of(key))]
    ports = [key for key in keys if role_of(key) in (Role.PORT, Role.ADDRESS)]
    named = [key for key in (*NAME_KEYS, "device", "sensor", "host", "index") if key in keys]
    return (*of_parts, *lasting, *named, *ports)
