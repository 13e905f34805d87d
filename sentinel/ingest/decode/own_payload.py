"""The short path for Sentinel's own payload: objects of nothing but numbers, in layouts already seen.

A topic that keeps to one layout gets a decoder made for its keys, which builds no dictionary and hashes no name.
A topic that has varied looks each layout up instead.
"""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec.structs import astuple

from sentinel.common.samples import NO_TIME, Shape
from sentinel.ingest.decode.layouts import Layout, Layouts
from sentinel.ingest.formats import json_object
from sentinel.ingest.formats.identifiers import FIRST_EPOCH, clocks_among
from sentinel.ingest.formats.limits import MAX_READINGS
from sentinel.ingest.formats.reading import Keys

Row = tuple[Shape, float, bytes]  # with an epoch number in any unit, and packed doubles
_Decode = Callable[[bytes], Any]

_MAX_TYPED_KEYS = 256  # keys that come out of order are searched for one by one
_TYPE_BYTES, _TYPE_BYTES_A_KEY = 4000, 500
_NO_CLOCK = Annotated[float, msgspec.Meta(lt=FIRST_EPOCH)]
_decode_any: _Decode = msgspec.json.Decoder(dict[str, float] | list[dict[str, float]]).decode


class OwnPayload:
    def __init__(self, layouts: Layouts) -> None:
        # Beside the layouts it holds a topic's (decoder, shape, pack), or False, and a decoder for (keys,).
        self._cache = layouts.cache
        self._known = layouts.cache.entries

    def read(self, topic: str, payload: bytes, rows: list[Row]) -> bool:
        """Append the message's rows; or append nothing and return False, and the general path must read it."""
        if usual := self._known.get(topic):
            decode, shape, pack = usual
            try:
                body = decode(payload)
            except ValueError:
                self._known[topic] = False
            else:
                if type(body) is not list:
                    rows.append((shape, body.time, pack(*astuple(body)[:-1])))
                    return True
                if 0 < len(body) <= MAX_READINGS:
                    rows += [(shape, item.time, pack(*astuple(item)[:-1])) for item in body]
                    return True
        return payload[0] in b"{[" and self._look_up(topic, payload, rows)

    def _look_up(self, topic: str, payload: bytes, rows: list[Row]) -> bool:
        try:
            body = _decode_any(payload)
        except ValueError:
            return False
        objects = body if type(body) is list else (body,)
        if not 0 < len(objects) <= MAX_READINGS:
            return False
        found = []
        for fields in objects:
            time = fields.pop("time", NO_TIME)
            layout = self._known.get((topic, json_object.FORMAT, None, tuple(fields)))
            if layout is None or not layout.columns.is_sound:
                return False
            if layout.columns.doubtful and clocks_among(fields, layout.columns.doubtful):
                return False
            found.append((layout.shape, time, layout.columns.pack(*fields.values())))
        rows += found
        if layout and topic not in self._known:
            self._expect(topic, layout)
        return True

    def _expect(self, topic: str, layout: Layout) -> None:
        keys = layout.columns.keys
        decode = self._known.get((keys,))
        if decode is None and (decode := _typed_decoder(keys, layout.columns.doubtful)):
            self._cache.put((keys,), decode, _TYPE_BYTES + _TYPE_BYTES_A_KEY * len(keys))
        self._cache.put(topic, (decode, layout.shape, layout.columns.pack) if decode else False, 2 * len(topic) + 60)


def _typed_decoder(keys: Keys, doubtful: Keys) -> _Decode | None:
    if len(keys) > _MAX_TYPED_KEYS:
        return None
    rename = {f"field{at}": key for at, key in enumerate(keys)}
    fields: list[Any] = [
        *((name, _NO_CLOCK if key in doubtful else float) for name, key in rename.items()),
        ("time", float, NO_TIME),
    ]
    try:
        kind: Any = msgspec.defstruct("Reading", fields, rename=rename, forbid_unknown_fields=True, gc=False)
    except ValueError:  # a key holds a quote, a backslash or a control character
        return None
    return msgspec.json.Decoder(kind | list[kind]).decode
