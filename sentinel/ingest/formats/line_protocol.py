"""Influx line protocol: `pump,host=web7 rpm=1450.5,starts=12i 1790000000000000000`."""

import math
import re
from typing import Any

import msgspec

from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats import telegraf
from sentinel.ingest.formats.limits import MAX_READING_FIELDS, check_count, check_name_length
from sentinel.ingest.formats.names import Tags, to_text
from sentinel.ingest.formats.numbers import parse_number
from sentinel.ingest.formats.reading import Format, Keys, Reading, Readings, Subject, broken, read_each
from sentinel.ingest.formats.times import Clock

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_HEAD = rb"(?:[^ \n\\]++|\\[^\n])++"
_KEY = rb"(?:[^ ,=\\]++|\\.)++"
_FIELD = rb"(%s)=(%s|[^ ,\"]++)" % (_KEY, _STRING)

# Never fails and never goes back, so that broken input takes linear time too.
_LINE = re.compile(rb"[ \t]*+(?:#[^\n]*+|(?:%s)?+(?:[^\n=\\]++|\\[^\n]?|=(?:%s)?+)*+)" % (_HEAD, _STRING), re.DOTALL)
_PARTS = re.compile(rb"(%s) ++((?:%s,?+)++)(?: ++(\S++))?" % (_HEAD, _FIELD), re.DOTALL)
_FIELDS = re.compile(_FIELD, re.DOTALL)
_HEAD_ITEM = re.compile(r"(?:[^,\\]++|\\.?)++", re.DOTALL)
_TAG = re.compile(r"((?:[^=\\]++|\\.)++)=(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\([ ,=])")

_WORD_VALUE = re.compile(rb"=[ntf]")
_TEXT_VALUE = re.compile(rb'="[^"]*+"')

_plain_fields: msgspec.json.Decoder[dict[str, Any]] = msgspec.json.Decoder(dict[str, float | bool | None])


def read(payload: bytes, route: Route, clock: Clock) -> Readings:
    line = payload.strip()
    if line and not (0x0A in line or 0x22 in line or line[0] == 0x23 or line[-1] == 0):  # newline, quote, #, NUL
        return (_read_line(line),)  # the usual message, which needs no splitting
    return read_each(_read_line, split_lines(payload.rstrip(b"\0")))


def split_lines(data: bytes) -> list[bytes]:
    """The lines that are neither blank nor comments. A newline inside a quoted string ends no line."""
    lines = _LINE.findall(data) if b'"' in data else data.split(b"\n")
    return [line for line in map(bytes.strip, lines) if line and not line.startswith(b"#")]


def parse_line(line: bytes) -> tuple[bytes, dict[str, float], float]:
    """The head (for `parse_head`), the fields (NaN for text) and the epoch number or NO_TIME. Raises RejectedError."""
    try:
        head, fields, time = _parse_plain(line) or _parse_any(line)
        return head, fields, float(time) if time else NO_TIME
    except ValueError:
        raise broken("broken line protocol", line) from None


def parse_head(head: bytes) -> tuple[str, Tags]:
    """The measurement and the tags. Raises RejectedError."""
    check_name_length(len(head))
    measurement, *items = _HEAD_ITEM.findall(to_text(head)) or [""]
    tags = [tag for item in items if (tag := _TAG.fullmatch(item))]
    if head.startswith(b",") or len(tags) < len(items):
        raise broken("broken line protocol tags", head)
    return _unescape(measurement), tuple((_unescape(tag[1]), _unescape(tag[2])) for tag in tags)


def _parse_plain(line: bytes) -> tuple[bytes, dict[str, float], bytes] | None:
    """Most lines escape nothing. Respelled as a JSON object, their fields are parsed in C."""
    if 0x5C in line:  # a backslash
        return None
    head, _, rest = line.partition(b" ")
    if 0x22 in rest:  # a quote
        rest = _TEXT_VALUE.sub(b"=null", rest)
    fields, _, time = rest.partition(b" ")
    members = (fields + b",").replace(b"i,", b",").replace(b"=", b'":').replace(b",", b',"')
    try:
        values = _plain_fields.decode(b'{"%s}' % members[:-2])
    except ValueError:
        return None
    if _WORD_VALUE.search(fields):
        values = {key: math.nan if value is None else float(value) for key, value in values.items()}
    return head, values, time


def _parse_any(line: bytes) -> tuple[bytes, dict[str, float], bytes]:
    check_count(line.count(b"="), 2 * MAX_READING_FIELDS, "tags and fields in a line")
    parts = _PARTS.fullmatch(line)
    if parts is None:
        raise ValueError
    fields = {_unescape(to_text(key)): _field_value(value) for key, value in _FIELDS.findall(parts[2])}
    return parts[1], fields, parts[5]


def _field_value(raw: bytes) -> float:
    if raw.startswith(b'"'):
        return math.nan
    if raw in (b"t", b"T", b"f", b"F"):
        return float(raw in b"tT")
    return parse_number(to_text(raw[:-1] if raw.endswith((b"i", b"u")) else raw))


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _read_line(line: bytes) -> Reading:
    head, fields, time = parse_line(line)
    return FORMAT, head, fields, time


def _identify(topic: str, head: bytes, keys: Keys) -> Subject:
    return telegraf.identify_metric(topic, *parse_head(head), keys)


FORMAT = Format("line_protocol", _identify)
