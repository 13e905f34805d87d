"""JSON lines: the logs of servers, proxies and CDNs, by the names of their keys, and applications' own events."""

import re
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sentinel.common.requests import MAX_NUMBERS
from sentinel.ingest.access_logs import caddy
from sentinel.ingest.access_logs.fields import Fields, read_amount
from sentinel.ingest.access_logs.headers import Columns
from sentinel.ingest.access_logs.json_keys import find_keys, logs_referrers
from sentinel.ingest.access_logs.key_values import named_fields
from sentinel.ingest.access_logs.sizes import Sizes
from sentinel.ingest.access_logs.spans import Indexes, code_values, joined
from sentinel.ingest.access_logs.targets import read_targets
from sentinel.ingest.access_logs.text_lines import Read
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats.json_values import Arrays, flatten, load_documents
from sentinel.ingest.formats.names import path_step, valid_name
from sentinel.ingest.formats.numbers import to_number

# Client, time, method, target, status, size, referrer, user agent, X-Forwarded-For. What is not logged is None.
Line = tuple[Any, ...]
Numbers = list[tuple[str, float]]

_MAX_NAME_CHARS = 64
_LARGEST = 1e30
_LAYOUT_CACHE_BYTES = 1 << 20
_MAX_TYPED_KEYS = 200
_RECENT_LAYOUTS = 6
_ROLES = ("time", "method", "target", "status", "size", "referrer", "agent", "forwarded")
_SCALAR = str | int | float | bool | None
_IDENTIFIER = re.compile(r"(?:^|[_.-])(?i:id)$|[a-z]I[dD]$")
_NESTED = {dict, list}


class Id(NamedTuple):
    """An application's own name for a visitor, in the place of a client's address."""

    name: str


class Named(NamedTuple):
    rows: list[int]  # that are requests or events
    fields: Fields | None
    numbers: dict[int, Numbers]  # by row
    inner: dict[int, str]  # the lines that others were only wrapped around


class _Layout(NamedTuple):
    keys: tuple[str | None, ...]  # of each field of a line, and of a date and a query that stand apart
    is_named: bool
    numbers: list[tuple[str, str]]  # the key, and the feature's name
    finish: Callable[..., Line]
    read_alike: Callable[[bytes], Line] | None


class _Wrapper(NamedTuple):
    """The keys of a shipper's or an export's record, which has a line of the log in it."""

    message: str
    time: str | None

    def open(self, document: dict[str, Any]) -> str | None:
        """With the time in front, as Docker puts it, for a line that has none."""
        line, time = document[self.message], document.get(self.time or "")
        if type(line) is not str or not line.strip():
            return None
        is_iso = type(time) is str and time[4:5] == "-" and time.count(" ") <= 1
        return (f"{str(time).replace(' ', 'T')} " if is_iso else "") + line.strip()


_decode = msgspec.json.Decoder().decode


class JsonLines:
    def __init__(self, needs_times: bool) -> None:
        self._no_time = "" if needs_times else None  # the first is unreadable, the second the time of arrival
        self._layouts = BoundedCache(_LAYOUT_CACHE_BYTES)
        self._recent: list[Callable[[bytes], Line]] = []  # typed readers, the last one used first

    def read_lines(
        self, block: bytes, text: Read, rows: Indexes, columns: Columns | None, with_forwarded: bool
    ) -> Named:
        """The lines that fitted no text format. `rows` has one for each."""
        read, found, numbers, inner = [], [], {}, {}
        prefixes = map(text.prefix_times.values.__getitem__, text.prefix_times.indexes.tolist())
        for row, start, end, time in zip(rows.tolist(), *text.json_lines.T.tolist(), prefixes, strict=True):
            result = self._read(block[start:end], time, columns)
            if type(result) is tuple:
                line, own = result
                if line[1] is None and line[3] is not None:
                    line = (line[0], time or self._no_time, *line[2:])
                read.append(row)
                found.append(line)
                if own:
                    numbers[row] = own
            elif isinstance(result, str):
                inner[row] = result
        if not found:
            return Named(read, None, numbers, inner)
        clients, times, methods, targets, statuses, sizes, referrers, agents, forwarded = zip(*found, strict=True)
        fields = Fields(
            code_values(clients),
            code_values(times),
            code_values(methods),
            *read_targets(*joined(targets)),
            code_values(statuses),
            Sizes(np.fromiter(map(read_amount, sizes), np.float64, len(sizes))),
            code_values([referrer[:2] if type(referrer) is str else None for referrer in referrers]),
            code_values(agents),
            code_values(forwarded) if with_forwarded else None,
        )
        return Named(read, fields, numbers, inner)

    def _read(self, text: bytes, time: str | None, columns: Columns | None) -> tuple[Line, Numbers] | str | None:
        if columns and not columns.format and (cells := columns.cells(text)):
            return self._read_object(cells, time)
        if not text.startswith(b"{"):
            result = self._read_object(named_fields(text), time) if text.count(b"=") + text.count(b"\t") > 2 else None
            return result if isinstance(result, tuple) and result[0][3] and not isinstance(result[0][0], Id) else None
        for at, read in enumerate(self._recent):
            try:
                alike = read(text)
            except ValueError:
                continue
            if at:
                self._recent.insert(0, self._recent.pop(at))
            return alike, []
        try:
            if (b'"request":{' in text or b'"request": {' in text) and (
                line := caddy.read(caddy.from_text, text, time)
            ):
                return line, []
            try:
                document = _decode(text)
            except ValueError:
                (document,) = load_documents(text.removesuffix(b","))
            return self._read_object(document, time)
        except (ValueError, TypeError, RecursionError, RejectedError):
            return None

    def _read_object(self, tree: dict[Any, Any], prefix_time: str | None) -> tuple[Line, Numbers] | str | None:
        document = tree
        if not _NESTED.isdisjoint(map(type, tree.values())):
            if "request" in tree and (line := caddy.read(caddy.from_tree, tree, prefix_time)):  # spaced oddly
                return line, []
            document = flatten(tree, Arrays(splits=False))
        keys = tuple(document)
        if keys not in self._layouts.entries:
            self._layouts.put(keys, _layout(tree, document), 200 * len(keys) + sum(map(len, keys)))
        layout = self._layouts.entries[keys]
        if not isinstance(layout, _Layout):
            return layout.open(document) if isinstance(layout, _Wrapper) else None
        if layout.read_alike and layout.read_alike not in self._recent:
            self._recent = [layout.read_alike, *self._recent[: _RECENT_LAYOUTS - 1]]
        client, time, method, target, *rest = map(document.get, layout.keys)
        if type(client) is not str and not (layout.is_named and type(client) is int):
            return None
        client = Id(str(client)) if layout.is_named else client
        line = layout.finish(client, time, method, None if target is None else str(target), *rest)
        if not layout.numbers:
            return line, []
        numbers = ((name, to_number(document[key])) for key, name in layout.numbers)
        return line, [(name, value) for name, value in numbers if abs(value) < _LARGEST][:MAX_NUMBERS]


def _layout(document: dict[str, Any], leaves: dict[str, Any]) -> _Layout | _Wrapper | None:
    keys, found = tuple(leaves), find_keys(leaves)
    is_log = bool(found["address"] and found["target"] and not found["visitor"])
    ids = [] if is_log else found["visitor"] + found["user"]
    clients = ids or found["address"]
    if not clients:
        return _Wrapper(found["message"][0], next(iter(found["time"]), None)) if found["message"] else None
    if not ids and not is_log and found["web"]:  # without its paths, a web server's log would pass for events
        return None
    if not found["target"]:  # then "size" or "status" is a number like any other
        found = {role: [] if role in ("method", "status", "size", "referrer") else got for role, got in found.items()}
    picked = (clients[0], *(found[role][0] if found[role] else None for role in _ROLES))
    taken = {key for role, got in found.items() if role not in ("message", "query") for key in got}
    free = [] if is_log else [key for key in keys if key not in taken and 0 < len(key) <= _MAX_NAME_CHARS]
    numbers = [(key, valid_name(key)) for key in free if not _IDENTIFIER.search(key)]
    day = found["day"][0] if found["day"] and found["day"][0] != picked[1] else None
    picked += (day, found["query"][0] if found["query"] and found["target"] else None)
    finish = partial(_finished, "" if logs_referrers(found) else None)
    may_be_caddy = "ts" in document and type(document.get("request")) is dict
    typed = is_log and not may_be_caddy and len(keys) <= _MAX_TYPED_KEYS and _typed_reader(document, picked)
    return _Layout(picked, bool(ids), numbers, finish, (lambda text: finish(*typed(text))) if typed else None)


def _typed_reader(document: dict[str, Any], picked: tuple[str | None, ...]) -> Callable[[bytes], Line] | None:
    """Reads the lines that have the picked keys and no new ones, at several times the speed of dictionaries.

    The reader raises ValueError for any other line.
    """
    places: dict[str | None, str] = {None: "absent"}

    def model_of(node: dict[str, Any], path: str, place: str) -> type:
        fields: list[Any] = []
        for index, (key, value) in enumerate(node.items()):
            name, before = f"field{index}", len(places)
            flat = f"{path}.{path_step(key)}" if path else path_step(key) if type(value) is dict else key
            kind: Any = model_of(value, flat, f"{place}{name}.") if type(value) is dict else _SCALAR
            if type(value) is list:
                kind = (
                    list[_SCALAR] if "header" in flat.lower() else list[msgspec.Raw]
                )  # a later line may have more headers
            elif flat in picked:
                places[flat], kind = place + name, str if flat in (picked[0], picked[3]) else kind
            fields.append((name, kind) if len(places) > before else (name, kind, None))
        rename = {f"field{index}": key for index, key in enumerate(node)}
        options: Any = {"rename": rename, "forbid_unknown_fields": True, "kw_only": True, "gc": False}
        return msgspec.defstruct("Entry", fields, namespace={"absent": None}, **options)

    try:
        decode: Callable[[bytes], Any] = msgspec.json.Decoder(model_of(document, "", "")).decode
        pick = attrgetter(*(places[key] for key in picked))
    except (ValueError, KeyError):  # a key that msgspec cannot name, or one inside a list
        return None
    return lambda text: pick(decode(text))


def _finished(no_referrer: str | None, *values: Any) -> Line:
    client, time, method, target, status, size, referrer, agent, forwarded, day, query = values
    if target and target[0] != "/" and " " in target:  # a whole request line
        method, _, target = target.partition(" ")
    if type(query) is str and len(query) > 1 and target and "?" not in target:
        target = f"{target}?{query.removeprefix('?')}"
    if day and type(time) is str and time[2:3] == ":":  # apart, as in W3C logs, whose times are in UTC
        time = f"{day}T{time}Z"
    return client, time, method, target, status, size, no_referrer if referrer is None else referrer, agent, forwarded
