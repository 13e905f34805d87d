"""JSON objects, flat or nested: Sentinel's own payload, Tasmota's, zigbee2mqtt's and anyone else's."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.cache import cached_by_keys
from sentinel.ingest.decode.device_topics import Place, Senders, names_a_quantity, place_of, place_of_value
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.topics import Family, Route, family_of, locate
from sentinel.ingest.formats import json_senders, telegraf
from sentinel.ingest.formats.identifiers import Role, role_of, words_of
from sentinel.ingest.formats.json_arrays import NAME_KEYS, VALUE_KEYS, with_base_names
from sentinel.ingest.formats.json_senders import LABELS, candidates_among, label
from sentinel.ingest.formats.json_values import Arrays, flatten, load_documents
from sentinel.ingest.formats.limits import MAX_READINGS, check_count, check_name_length
from sentinel.ingest.formats.names import Tags
from sentinel.ingest.formats.reading import UNTYPED, Format, Former, Keys, Reading, Readings, Subject, Types
from sentinel.ingest.formats.times import TIME_KEYS, Clock, in_seconds

# Beside a field called "value", these say what it is.
_SERIES_KEYS = ("metric", "name")
# And these, in words, which point of a controller or a bus it was read from.
_POINT = re.compile(r"(?:tag|point|data ?point|register|parameter|obis|destination)(?: ?(?:name|address))?")
_BESIDE_A_POINT = ("unit", "units", "type", "quality", "q", "t", "src", "source", "slave", *json_senders.SENDER_KEYS)
# What an RPC notification or a device shadow wraps its values in. The same values come without it on other topics.
_WRAPPER = re.compile(r"\A(?:params|(?:current\.)?state\.reported)\.")
_OF_A_SHADOW = ("state.desired.", "state.delta.", "previous.", "current.state.desired.", "current.metadata.")

_OF_A_VALUE = ("value", "min", "max", "default", "quality")

_TYPES = {
    Family.TASMOTA: Types(
        counters=re.compile(r"ENERGY\.(Total|Today)(\.\d+)?|COUNTER\.C\d+|MqttCount|Wifi\.LinkCount")
    ),
    Family.ZIGBEE: Types(counters=re.compile("(produced_)?energy")),
}


# Takes an id's key and value, the reading's time, and whether it is presumed to name devices; says whether it does.
Witness = Callable[[str, str, float, bool], bool]


class _Head(NamedTuple):
    stated: tuple[str, ...] = ()  # the sender, by the keys that always count
    inferred: Tags = ()  # and by others, with their keys
    series: str = ""
    tags: Tags = ()
    arrays: Keys = ()  # those whose items do not go by their numbers
    is_of_device: bool = False  # neither a known root nor a rule says whose it is
    was_mixed: bool = False  # version 0.1 put it in series with others' values, which teach nothing about it


def read(payload: bytes, route: Route, clock: Clock, witness: Witness | None = None) -> Readings:
    documents = load_documents(payload)
    items = [item for document in documents for item in _items(document)]
    wanted = route.rule and route.rule.format
    if wanted == "telegraf_json" or (not wanted and any(map(telegraf.is_metric, items))):
        return telegraf.read_metrics(items, route, clock)
    return _read_objects(items, list in map(type, documents), route, clock, witness)


def _items(document: Any) -> list[Any]:
    if type(document) is list:
        return with_base_names(document) if document else []
    batch = document.get("metrics") if type(document) is dict else None
    return batch if type(batch) is list and any(map(telegraf.is_metric, batch)) else [document]


def _read_objects(
    items: list[Any], are_items: bool, route: Route, clock: Clock, witness: Witness | None
) -> Iterator[Reading | RejectedError]:
    count = len(items)
    check_count(count, MAX_READINGS, "readings in a message")
    for item in items:
        arrays = Arrays(splits=route.senders is not None)
        try:
            if type(item) is not dict:
                raise RejectedError("malformed", "a JSON reading must be an object")
            fields = flatten(item, arrays)
            head, time = _read_fields(fields, route, clock, witness, are_items, None, tuple(arrays.names))
            yield FORMAT, head, fields, time
            count += len(arrays.readings)
            check_count(count, MAX_READINGS, "readings in a message")
            for prefix, inner in arrays.readings:
                fields = flatten(inner, Arrays(splits=False))
                own_head, own_time = _read_fields(fields, route, clock, witness, True, head, tuple(arrays.names))
                if prefix and own_head:
                    own_head = _under(prefix, own_head, head or _Head())
                yield FORMAT, own_head, fields, time if own_time is NO_TIME else own_time
        except RejectedError as error:
            yield error


def _under(prefix: str, head: _Head, outer: _Head) -> _Head:
    """An item that is a device has its array's prefix in its entity, and any other in its series."""
    if (head.stated, head.inferred) == (outer.stated, outer.inferred):
        return head._replace(series=f"{prefix}.{head.series}".removesuffix("."))
    return head._replace(inferred=(*outer.inferred, ("", prefix), *head.inferred[len(outer.inferred) :]))


def _read_fields(
    fields: dict[str, Any],
    route: Route,
    clock: Clock,
    witness: Witness | None,
    is_item: bool,
    outer: _Head | None,
    arrays: Keys,
) -> tuple[_Head | None, float]:
    """Takes out of `fields` what is no value."""
    time = _take_time(fields, route, clock)
    rule, senders = route.rule, route.senders
    tags: Tags = ()
    if route.name_fields:
        tags = tuple((key, label(fields.pop(key))) for key in route.name_fields if type(fields.get(key)) in LABELS)
    series = ""
    if not (fields.keys().isdisjoint(VALUE_KEYS) or (rule and rule.series)):
        series = _take_series(fields, is_item, senders is not None)
    stated, inferred = outer[:2] if outer else ((), ())
    if route.family is Family.OTHER and not (rule and rule.entity) and (found := candidates_among(tuple(fields))):
        own = tuple(json_senders.take_stated(fields, found.stated))
        stated += own
        if senders and not any(key in json_senders.DEVICE_KEYS and key not in fields for key in found.stated):
            judge = partial(_judge, witness, clock.arrived if time is NO_TIME else time)
            keys = json_senders.identifying_keys(fields, found, senders, is_item, judge)
            inferred += tuple((key, _take_label(fields, key)) for key in keys if key not in route.kept)
    if stated or inferred or series or tags or arrays:
        was_mixed = bool(outer or (inferred and (is_item or senders is Senders.MANY or len(inferred) > 1)))
        return _Head(stated, inferred, series, tags, arrays, senders is not None, was_mixed), time
    return (_OF_DEVICE if senders else None), time


def _judge(witness: Witness | None, time: float, key: str, value: str, presumed: bool) -> bool:
    return witness(key, value, in_seconds(time), presumed) if witness else presumed


def _take_time(fields: dict[str, Any], route: Route, clock: Clock) -> float:
    # Tasmota writes its own local time, in a zone that it does not name, and never sends a backlog.
    zone_known = route.family is not Family.TASMOTA
    time = None
    for key in TIME_KEYS:
        if key in fields and key != route.time_field:
            found = clock.read(fields[key], zone_known)
            if found is None:
                fields[key] = None  # counted as skipped
            else:
                del fields[key]
                time = found if time is None else time
    if route.time_field in fields:
        fields[route.time_field] = clock.read(fields[route.time_field])
    return NO_TIME if time is None else time


def _take_series(fields: dict[str, Any], is_item: bool, is_of_device: bool) -> str:
    """The name that the object gives to its value."""
    if "value" in fields and (names := json_senders.take_stated(fields, _SERIES_KEYS)):
        return "/".join(names)
    key = next((key for key in NAME_KEYS if type(fields.get(key)) is str), None)
    if not is_of_device:
        return ""
    if key and ((is_item and key != "type") or names_a_quantity(fields[key][:100])):
        name = label(fields.pop(key))
    elif (key := _point_among(tuple(fields))) and type(fields[key]) in (str, int):
        point = fields.pop(key)
        name = point if type(point) is str else f"{key}-{point}"
    else:
        return ""
    fields["value"] = fields.pop(next(key for key in VALUE_KEYS if key in fields))
    return name


@cached_by_keys
def _point_among(keys: Keys) -> str | None:
    """Only where nothing else is measured, unlike in a trip's `destination` beside its `speed`."""
    points = [key for key in keys if _POINT.fullmatch(words_of(key))]
    is_lone = all(key in (*points, *VALUE_KEYS, *_BESIDE_A_POINT) or role_of(key) for key in keys)
    return points[0] if points and is_lone else None


def _take_label(fields: dict[str, Any], key: str) -> str:
    """A number stays, so that `inspect` lists it among what is left out."""
    return label(fields.pop(key) if type(fields[key]) is str else fields[key])


def _identify(topic: str, head: _Head | None, keys: Keys) -> Subject:
    head = head or _Head()
    entity, part = locate(topic)
    check_name_length(len(head.series))
    fields = tuple(head.series if key == "value" else f"{head.series}.{key}" for key in keys) if head.series else keys
    former = Former(_with_sender(entity, topic, head.stated), part, () if head.was_mixed else fields, head.arrays)
    subject = Subject(entity=former.entity, measurement=part, tags=head.tags, fields=fields, former=former)
    subject.types = _TYPES.get(family_of(topic), UNTYPED)
    subject.has_device_clock = family_of(topic) is not Family.OWN
    if head.is_of_device:
        _place_device(subject, topic, head, keys)
    return subject


def _place_device(subject: Subject, topic: str, head: _Head, keys: Keys) -> None:
    place, last = place_of(topic), topic.rpartition("/")[2]
    is_lone = not head.series and "value" in keys and all(key in _OF_A_VALUE or role_of(key) for key in keys)
    has_sender = bool(head.stated or head.inferred)
    if is_lone and (place.part or names_a_quantity(last) or (not has_sender and _ends_in_no_device(topic, place))):
        place = place_of_value(topic)
        subject.fields = tuple(place.part if key == "value" else f"{place.part}.{key}" for key in keys)
    else:
        subject.measurement = place.part
        subject.fields = tuple(_WRAPPER.sub("", field) for field in subject.fields)
        if "/shadow/" in topic:
            subject.unwanted = tuple((key, "not the present state") for key in keys if key.startswith(_OF_A_SHADOW))
    subject.unwanted += tuple((key, "tells devices apart") for key, _ in head.inferred)
    if "from" in dict(head.inferred):
        subject.unwanted += (("to", Role.ADDRESS),)
    subject.entity = "/".join(
        [_with_sender(place.entity, topic, head.stated), *json_senders.spell(head.inferred, topic)]
    )


def _ends_in_no_device(topic: str, place: Place) -> bool:
    """As `boiler/state` and `plant/pump/vibration` do, and `sensors/shed` and `plant/hall/pump7` do not."""
    return place.entity != topic or (topic.count("/") > 1 and place.senders not in (Senders.ONE, Senders.LIKELY_ONE))


def _with_sender(entity: str, topic: str, stated: tuple[str, ...]) -> str:
    levels = set(topic.split("/"))
    return "/".join([entity, *(name for name in "/".join(stated).split("/") if stated and name not in levels)])


_OF_DEVICE = _Head(is_of_device=True)
FORMAT = Format("json", _identify)
