"""One value that its topic names: `21.5`, `ON`, `false`. Telegraf's field layout is this too."""

import math

from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.device_topics import place_of_value
from sentinel.ingest.decode.topics import Family, Route, locate_value
from sentinel.ingest.formats import telegraf
from sentinel.ingest.formats.numbers import parse_number
from sentinel.ingest.formats.reading import UNTYPED, Format, Former, Keys, Readings, Subject, broken
from sentinel.ingest.formats.times import Clock


def read(payload: bytes, route: Route, clock: Clock) -> Readings:
    try:
        value = parse_number(payload.strip(b'" \t\r\n\0').decode())
    except ValueError:
        if route.family is Family.OWN:  # elsewhere, a word is a device's state
            raise broken("neither JSON nor a number", payload) from None
        value = math.nan
    return ((FORMAT, route.senders is not None, {"value": value}, NO_TIME),)


def _identify(topic: str, is_of_device: bool, keys: Keys) -> Subject:
    entity, series = locate_value(topic)
    if is_of_device:
        place = place_of_value(topic)
        return Subject(entity=place.entity, fields=(place.part,), former=Former(entity, "", (series,)))
    measurement, _, field = series.rpartition("/")
    if topic.startswith("telegraf/") and measurement:
        types = telegraf.TYPES.get(measurement.partition("/")[0], UNTYPED)
        return Subject(entity=entity, measurement=measurement, fields=(field,), types=types)
    return Subject(entity=entity, fields=(series,))


FORMAT = Format("bare", _identify)
