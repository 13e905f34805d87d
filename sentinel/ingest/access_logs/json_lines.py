"""JSON lines: Caddy's log, nginx's with keys of the operator's choice, and applications' own events."""

import re
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sentinel.common.requests import MAX_NUMBERS
from sentinel.ingest.access_logs.fields import Fields, read_amount
from sentinel.ingest.access_logs.spans import Indexes, Spans, code_values, joined
from sentinel.ingest.access_logs.targets import read_targets
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats.json_values import flatten, load_documents
from sentinel.ingest.formats.names import valid_name
from sentinel.ingest.formats.numbers import to_number

# Client, time, method, target, status, size, referrer, user agent, X-Forwarded-For. What is not logged is None.
Line = tuple[Any, ...]
Numbers = list[tuple[str, float]]

_MAX_NAME_CHARS = 64
_LARGEST = 1e30
_LAYOUT_CACHE_BYTES = 1 << 20
_MAX_TYPED_KEYS = 100
_SIMPLE_KEY = re.compile(r"[\w@-]+", re.ASCII)

# In lower case and without punctuation, the likeliest first. A nested key matches by its whole path or its last step.
_KEYS = {
    "visitor": "visitor visitorid",
    "user": "userid user username uid clientid sessionid session",
    "address": "remoteaddr remoteip clientip clientaddr remoteaddress ip ipaddress sourceip srcip addr client remote",
    "time": "msec time timestamp ts timeiso8601 timelocal t datetime date",
    "method": "requestmethod method httpmethod verb",
    "target": "requesturi request requestline uri url path requestpath urlpath urloriginal req",
    "status": "status statuscode responsestatus responsecode httpstatus code",
    "size": "bodybytessent bytessent bytes size bodybytes responsesize responsebytes",
    "referrer": "httpreferer httpreferrer referer referrer ref",
    "agent": "httpuseragent useragent agent ua useragentoriginal",
    "forwarded": "httpxforwardedfor xforwardedfor forwardedfor xff",
}
_IDENTIFIER = re.compile(r"(?:^|[_.-])(?i:id)$|[a-z]I[dD]$")
_NESTED = {dict, list}


class Id(NamedTuple):
    """An application's own name for a visitor, in the place of a client's address."""

    name: str


class _CaddyHeaders(msgspec.Struct, gc=False):
    referrer: list[str] = msgspec.field(default_factory=list, name="Referer")
    agent: list[str] = msgspec.field(default_factory=list, name="User-Agent")
    forwarded: list[str] = msgspec.field(default_factory=list, name="X-Forwarded-For")


class _CaddyRequest(msgspec.Struct, gc=False):
    method: str
    uri: str
    headers: _CaddyHeaders | None = None
    client_ip: str = ""  # the peer, unless Caddy itself was told to trust it
    remote_ip: str = ""
    remote_addr: str = ""


class _Caddy(msgspec.Struct, gc=False):
    ts: float | str
    request: _CaddyRequest
    status: int
    size: int = 0


class _Layout(NamedTuple):
    keys: tuple[str | None, ...]  # of each field of a line
    is_named: bool
    numbers: list[tuple[str, str]]  # the key, and the feature's name
    read_alike: Callable[[bytes], Line] | None


_decode_caddy = msgspec.json.Decoder(_Caddy).decode
_convert_caddy = partial(msgspec.convert, type=_Caddy)
_decode = msgspec.json.Decoder().decode


class JsonLines:
    def __init__(self, needs_times: bool) -> None:
        self._needs_times = needs_times
        self._layouts = BoundedCache(_LAYOUT_CACHE_BYTES)
        self._read_like_last: Callable[[bytes], Line] | None = None

    def read_lines(
        self, block: bytes, lines: Spans, rows: Indexes, with_forwarded: bool
    ) -> tuple[list[int], Fields | None, dict[int, Numbers]]:
        """Which of these rows of `lines` are requests or events, their fields, and the numbers of each row."""
        read, found, numbers = [], [], {}
        for row, start, end in zip(rows.tolist(), *lines[rows].T.tolist(), strict=True):
            if result := self._read(block[start:end]):
                read.append(row)
                found.append(result[0])
                if result[1]:
                    numbers[row] = result[1]
        if not found:
            return read, None, numbers
        clients, times, methods, targets, statuses, sizes, referrers, agents, forwarded = zip(*found, strict=True)
        fields = Fields(
            code_values(clients),
            code_values(times),
            code_values(methods),
            *read_targets(*joined(targets)),
            code_values(statuses),
            np.fromiter(map(read_amount, sizes), np.float64, len(sizes)),
            code_values([referrer[:2] if type(referrer) is str else None for referrer in referrers]),
            code_values(agents),
            code_values(forwarded) if with_forwarded else None,
        )
        return read, fields, numbers

    def _read(self, text: bytes) -> tuple[Line, Numbers] | None:
        if self._read_like_last:
            try:
                return self._read_like_last(text), []
            except ValueError:
                self._read_like_last = None
        try:
            if b'"request":{' in text and (line := _read_caddy(_decode_caddy, text)):
                return line, []
            try:
                document = _decode(text)
            except ValueError:
                (document,) = load_documents(text.removesuffix(b","))
            return self._read_object(document)
        except (ValueError, TypeError, RecursionError, RejectedError):
            return None

    def _read_object(self, document: dict[Any, Any]) -> tuple[Line, Numbers] | None:
        if not _NESTED.isdisjoint(map(type, document.values())):
            if "request" in document and (line := _read_caddy(_convert_caddy, document)):  # spaced unlike Caddy's own
                return line, []
            document = flatten(document)
        keys = tuple(document)
        if keys not in self._layouts.entries:
            self._layouts.put(keys, _layout(keys, self._needs_times), 200 * len(keys) + sum(map(len, keys)))
        layout = self._layouts.entries[keys]
        if layout is None:
            return None
        self._read_like_last = layout.read_alike
        client, time, method, target, *rest = map(document.get, layout.keys)
        if type(client) is not str and not (layout.is_named and type(client) is int):
            return None
        method, target = _split_request(method, None if target is None else str(target))
        line = (Id(str(client)) if layout.is_named else client, time, method, target, *rest)
        if not layout.numbers:
            return line, []
        numbers = ((name, to_number(document[key])) for key, name in layout.numbers)
        return line, [(name, value) for name, value in numbers if abs(value) < _LARGEST][:MAX_NUMBERS]


def _read_caddy(decode: Callable[[Any], _Caddy], source: object) -> Line | None:
    try:
        entry = decode(source)
    except ValueError:
        return None
    request, headers = entry.request, entry.request.headers
    peer = request.client_ip or request.remote_ip or request.remote_addr
    told = (",".join(headers.referrer), ",".join(headers.agent), ",".join(headers.forwarded)) if headers else [None] * 3
    return (peer, entry.ts, request.method, request.uri, entry.status, entry.size, *told) if peer else None


def _layout(keys: tuple[str, ...], needs_times: bool) -> _Layout | None:
    by_name = {_normalised(key.rpartition(".")[2]): key for key in sorted(keys)} | {
        _normalised(key): key for key in sorted(keys)
    }
    found = {role: [by_name[name] for name in names.split() if name in by_name] for role, names in _KEYS.items()}
    is_log = bool(found["address"] and found["target"] and not found["visitor"])
    ids = [] if is_log else found["visitor"] + found["user"]
    clients = ids or found["address"]
    if not clients or (found["target"] and needs_times and not found["time"]):
        return None
    if not found["target"]:  # then "size" or "status" is a number like any other
        found = {role: [] if role in ("method", "status", "size", "referrer") else got for role, got in found.items()}
    roles = ("time", "method", "target", "status", "size", "referrer", "agent", "forwarded")
    picked = (clients[0], *(found[role][0] if found[role] else None for role in roles))
    taken = {key for got in found.values() for key in got}
    free = [] if is_log else [key for key in keys if key not in taken and 0 < len(key) <= _MAX_NAME_CHARS]
    numbers = [(key, valid_name(key)) for key in free if not _IDENTIFIER.search(key)]
    is_simple = is_log and len(keys) <= _MAX_TYPED_KEYS and all(map(_SIMPLE_KEY.fullmatch, keys))
    return _Layout(picked, bool(ids), numbers, _typed_reader(keys, picked) if is_simple else None)


def _typed_reader(keys: tuple[str, ...], picked: tuple[str | None, ...]) -> Callable[[bytes], Line]:
    """Reads a log's line with just these keys at thrice the speed of a dictionary. Raises ValueError for any other."""
    names = {key: f"field{index}" for index, key in enumerate(keys)}
    fields = [(name, str if key in (picked[0], picked[3]) else str | int | float | None) for key, name in names.items()]
    rename = {name: key for key, name in names.items()}
    model = msgspec.defstruct("Entry", fields, namespace={"absent": None}, rename=rename, forbid_unknown_fields=True)
    decode = msgspec.json.Decoder(model).decode
    pick = attrgetter(*(names[key] if key else "absent" for key in picked))

    def read(text: bytes) -> Line:
        client, time, method, target, status, size, referrer, agent, forwarded = pick(decode(text))
        method, target = _split_request(method, target)
        return client, time, method, target, status, size, referrer, agent, forwarded

    return read


def _split_request(method: object, target: str | None) -> tuple[object, str | None]:
    """The target may be a whole request line."""
    if target and target[0] != "/" and " " in target:
        method, _, target = target.partition(" ")
    return method, target


def _normalised(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))
