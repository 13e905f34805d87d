"""Finds the fields of a JSON object that say which device it tells of, where a topic may serve several."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from sentinel.ingest.decode.cache import cached_by_keys
from sentinel.ingest.decode.device_topics import Senders, is_equipment
from sentinel.ingest.formats.identifiers import Role, is_epoch, role_of, tells_devices_apart, words_of
from sentinel.ingest.formats.names import Tags
from sentinel.ingest.formats.numbers import to_number
from sentinel.ingest.formats.reading import Keys

LABELS = (str, int, float)
# These always count, and all that are present.
DEVICE_KEYS = ("device", "device_id", "deviceId", "sensor", "sensor_id", "sensorId")
SENDER_KEYS = ("entity", "host", "hostname", *DEVICE_KEYS)

# Takes a doubtful key, its value, and whether it is presumed to name devices; says whether it does.
Judge = Callable[[str, str, bool], bool]

_SERIAL_DIGITS = 7  # few senders count their messages that far
_DEVICE = (
    "(?:end )?(?:device|dev|sensor|node|thing|machine|meter|station|asset|tag|beacon|probe|inverter|unit|endpoint)"
)
# A nested field speaks for the whole object only from inside one of these.
_ENVELOPE = re.compile(rf"(?:(?:{_DEVICE}|meta|metadata|header|data|payload|body|message|tags|info|ids|source) )*")
_OWN = re.compile(rf"{_DEVICE}? ?(?:id|uid|uuid|guid|identifier|idx|instance|eui|imei|mac.*|serial.*|sn)")
_OWN_NAME = re.compile(rf"(?!unit){_DEVICE} ?name|node|name")
_NAME = re.compile(
    rf"(?!unit$){_DEVICE}(?: ?name)?|name|friendly name|room|location|channel|slave|(?:slave |ieee )?addr(?:ess)?|bn"
)
_NUMBERS = ("node", "slave")  # names that may be numbers
_ONE_OFF = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-z]{20,}|(?:msg|message|evt|event|req).*", re.IGNORECASE)


class Candidates(NamedTuple):
    """The keys that may name the sender. It is worked out once for each set of keys."""

    stated: Keys  # of `SENDER_KEYS`
    own: Keys  # a device's id, serial number and hardware address, of which one is enough
    others: Keys  # `pump_id`, `site_id`
    equipment: Keys  # those of them that are known to be a machine's
    serials: Keys  # and those that are serial numbers
    plain: Keys  # `id`, which may as well be the message's
    make: Keys  # `model` and `channel`, within which a plain id is unique
    names: Keys  # `name`, `room`
    own_names: Keys  # those of them that a device keeps wherever it goes


@cached_by_keys
def candidates_among(keys: Keys) -> Candidates | None:
    own, others, plain, names = (list[str]() for _ in range(4))
    for key in sorted(keys):  # so that their order in the message does not matter
        if key[-1:].isdigit():
            continue
        parent, _, last = key.rpartition(".")
        words = words_of(last)
        if key in SENDER_KEYS or not is_envelope(parent):
            continue
        if _NAME.fullmatch(words):
            names.append(key)
        elif not (tells_devices_apart(last) and role_of(key, keys)):
            continue
        elif words in ("id", "uuid", "uid", "guid") and not re.search(f"{_DEVICE}|source", words_of(parent)):
            plain.append(key)
        else:
            (own if _OWN.fullmatch(words) else others).append(key)
    if "from" in keys and "to" in keys:
        own = ["from"]
    own.sort(key=lambda key: role_of(key) is not Role.IDENTIFIER)
    make = ("model", "subtype", "channel") if "model" in keys else ()
    equipment = [key for key in others if is_equipment(key)]
    serials = [key for key in others if role_of(key) is Role.SERIAL]
    own_names = [key for key in names if _OWN_NAME.fullmatch(words_of(key.rpartition(".")[2]))]
    groups = ([key for key in SENDER_KEYS if key in keys], own, others, equipment, serials, plain)
    found = Candidates(*map(tuple, (*groups, [key for key in make if key in keys], names, own_names)))
    return found if any(found) else None


def is_envelope(path: str) -> bool:
    return not path or bool(_ENVELOPE.fullmatch(words_of(path) + " "))


def take_stated(fields: dict[str, Any], keys: Keys) -> list[str]:
    """A number is a label only under a key that says so: {"sensor": 21.5} is a measurement."""
    return [
        label(fields.pop(key))
        for key in keys
        if key in fields and type(fields[key]) in (LABELS if key.endswith(("_id", "Id")) else (str,))
    ]


def identifying_keys(fields: dict[str, Any], found: Candidates, senders: Senders, is_item: bool, judge: Judge) -> Keys:
    """The keys that tell this sender from the topic's others. An item of an array always has others."""
    if senders is Senders.ONE and not is_item:
        return _usable(fields, found.equipment)
    is_shared = is_item or senders is Senders.MANY
    others = found.others and tuple(  # an unknown kind of id may be new in every message
        key
        for key in _usable(fields, found.others)
        if key in found.equipment or judge(key, label(fields[key]), is_shared or key in found.serials)
    )
    is_open = is_item or senders is not Senders.LIKELY_ONE or bool(found.make and found.plain)
    own = found.own and _usable(fields, found.own)[:1]
    if own and (is_open or role_of(own[0]) is Role.IDENTIFIER):
        return others + own
    make = found.make and _usable(fields, found.make)
    if plain := _usable(fields, found.plain)[:1]:
        value = label(fields[plain[0]])
        if make or judge(plain[0], value, is_open and _seems_a_device(value, is_shared, is_item)):
            return others + make + plain
    names = [key for key in _usable(fields, found.names) if type(fields[key]) is str or key in _NUMBERS or role_of(key)]
    if is_open and (is_shared or found.make):
        return others + (make or tuple(names))
    names = [key for key in names if key in found.own_names]
    return others + tuple(key for key in names if judge(key, label(fields[key]), is_open and key.lower() != "name"))


def _usable(fields: dict[str, Any], keys: Keys) -> Keys:
    return keys and tuple([key for key in keys if _is_label(fields.get(key))])


def _seems_a_device(value: str, is_shared: bool, is_item: bool) -> bool:
    """Of a plain `id`, until its further values tell."""
    if value.isdigit():
        return (is_shared or len(value) >= _SERIAL_DIGITS) and (len(value) < 10 or not is_epoch(to_number(value)))
    return is_item or not _ONE_OFF.fullmatch(value)


def spell(inferred: Tags, topic: str) -> list[str]:
    """The levels that these keys and values add to an entity. What the topic says already is not said again."""
    levels = {*topic.lower().split("/"), *re.split("[/_]", re.sub("[:-]", "", topic).lower())}
    last = inferred[-1][1].lower() if inferred else ""
    is_telling = len(last) > 3 or len(inferred) == 1  # a short one may be there by chance
    if is_telling and not levels.isdisjoint({last, re.sub("[:-]", "", last)}):
        return []
    return [f"{kind}-{value}" if (kind := _kind_of(key)) else value for key, value in inferred]


def _kind_of(key: str) -> str:
    """So that pump 4 is not valve 4."""
    words = words_of(key.rpartition(".")[2])
    return "" if _OWN.fullmatch(words) or _NAME.fullmatch(words) else words.rpartition(" ")[0].replace(" ", "-")


def _is_label(value: Any) -> bool:
    return (type(value) is str and value != "") or type(value) is int or (type(value) is float and value.is_integer())


def label(value: str | float) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
