"""Turns a log format, as nginx, Apache, GoAccess or a W3C `#Fields` line spells it, into steps for the scanner."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple


class Part(IntEnum):
    """What a field of a line is to Sentinel."""

    UNUSED = 0
    CLIENT = 1
    TIME = 2
    UTC_TIME = 3
    METHOD = 4
    TARGET = 5
    QUERY = 6
    STATUS = 7
    SIZE = 8
    REFERRER = 9
    AGENT = 10
    FORWARDED = 11
    REQUEST = 12  # the method, the target and the protocol
    MESSAGE = 13  # the rest, which is a line of some other format
    EXTRA = 14  # what follows the format's last field
    DAY = 15  # where the time has none


class Kind(IntEnum):
    """What a field may hold, which tells where it ends."""

    WORD = 0  # with no space, but after the commas of a list
    TEXT = 1  # anything; it ends at the first place from which the rest of the line fits
    QUOTED = 2
    PERHAPS_QUOTED = 3
    TIME = 4
    NUMBER = 5  # or a dash
    STATUS = 6
    ADDRESS = 7
    NOTHING = 8
    END = 9  # of the line
    CELL = 10  # of CSV


class Step(NamedTuple):
    """A field, and the text that follows it."""

    kind: Kind
    part: Part = Part.UNUSED
    then: str = ""
    spaces: int = 0  # within a time; for the last cell of a line, the separator


Format = tuple[Step, ...]

# nginx's variables, and some for formats that it cannot write. Of several for one part, the first counts.
_VARIABLES = {
    Part.CLIENT: "remote_addr realip_remote_addr proxy_protocol_addr http_cf_connecting_ip http_true_client_ip"
    " http_x_real_ip",
    Part.TIME: "msec time_iso8601 time_local time",
    Part.UTC_TIME: "time_utc",
    Part.METHOD: "request_method",
    Part.TARGET: "request_uri uri document_uri",
    Part.QUERY: "args query_string",
    Part.STATUS: "status",
    Part.SIZE: "body_bytes_sent bytes_sent",
    Part.REFERRER: "http_referer http_referrer",
    Part.AGENT: "http_user_agent",
    Part.FORWARDED: "http_x_forwarded_for proxy_add_x_forwarded_for",
    Part.REQUEST: "request",
    Part.MESSAGE: "message",
}
_PARTS = {name: part for part, names in _VARIABLES.items() for name in names.split()}
_KINDS = {
    Part.CLIENT: Kind.ADDRESS,
    Part.TIME: Kind.TIME,
    Part.UTC_TIME: Kind.TIME,
    Part.STATUS: Kind.STATUS,
    Part.SIZE: Kind.NUMBER,
}
_TEXT = re.compile(r"text|message|request|remote_user|(sent_|upstream_)?(http|cookie)_.*|ssl_client_[si]_dn")

_APACHE = {
    "a": "remote_addr", "h": "remote_addr", "u": "remote_user", "r": "request", "s": "status", "m": "request_method",
    "U": "uri", "q": "args", "b": "body_bytes_sent", "B": "body_bytes_sent", "O": "bytes_sent",
}  # fmt: skip
_GOACCESS = _APACHE | {"u": "http_user_agent", "R": "http_referer", "e": "remote_user", "^": "text"}
_GOACCESS |= dict.fromkeys("dtx", "time")
_W3C = {
    "c-ip": "remote_addr", "cs-ip": "remote_addr", "date": "time_utc", "time": "time_utc", "timestamp": "msec",
    "cs-method": "request_method", "cs-uri": "request_uri", "cs-url": "request_uri", "cs-uri-stem": "uri",
    "cs-uri-path": "uri", "cs-uri-query": "args", "sc-status": "status", "sc-bytes": "bytes_sent",
    "bytes": "bytes_sent", "cs-referer": "http_referer", "cs-referrer": "http_referer",
    "cs-user-agent": "http_user_agent", "x-forwarded-for": "http_x_forwarded_for",
    "cs-x-forwarded-for": "http_x_forwarded_for",
}  # fmt: skip
_NGINX_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_PERCENT_VARIABLE = re.compile(r"%[<>]?(?:!?\d{3}(?:,\d{3})*)?[<>]?(?:\{([^}]*)\})?(\^t[io]|[a-zA-Z%^])")
_NGINX_DIRECTIVE = re.compile(r"""\s*(?:log_format\s+\S+\s+(?:escape=\w+\s+)?(?=['"])|(?='))""")
_APACHE_DIRECTIVE = re.compile(r'\s*(?:LogFormat\s+"(.*)"(?:\s+[\w-]+)?|"(.*\\".*)"(?<!\\"))\s*', re.IGNORECASE)
_STRING = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
# GoAccess's names for formats that are known without being told
_NAME_OF_A_FORMAT = re.compile(
    r"v?(combined|common)|vhost_combined|w3c|squid|cloudfront|aws(elb|alb|s3)|caddy|traefikclf", re.I
)
_MAX_FIELDS = 200


class _Field(NamedTuple):
    name: str
    then: str
    spaces: int = 0


def parse_format(text: str) -> list[Format]:
    """The formats to try for a user's string, or for the whole directive. Raises ValueError."""
    if _NAME_OF_A_FORMAT.fullmatch(text):
        return []
    if text.lstrip().startswith("#Fields:"):
        formats = w3c_formats(text)
    else:
        if directive := _NGINX_DIRECTIVE.match(text):
            text = "".join(single or double for single, double in _STRING.findall(text, directive.end()))
        elif directive := _APACHE_DIRECTIVE.fullmatch(text):
            text = directive[1] or directive[2] or ""
        text = text.replace(r"\"", '"').replace(r"\t", "\t").removesuffix(r"\n").strip()
        is_nginx = len(_NGINX_VARIABLE.findall(text)) >= len(_PERCENT_VARIABLE.findall(text))
        formats = [nginx_format(text) if is_nginx else _steps(list(_percent_fields(text)))]
    parts = {step.part for step in formats[0]}
    if Part.CLIENT not in parts:
        raise ValueError("the log format has no client's address, such as $remote_addr or %h")
    if not parts & {Part.REQUEST, Part.TARGET}:
        raise ValueError("the log format has no path, such as $request, $request_uri, %r or %U")
    return formats


def nginx_format(text: str) -> Format:
    lead, *pieces = _NGINX_VARIABLE.split(text)
    names = [(braced or bare).lower() for braced, bare in zip(pieces[::3], pieces[1::3], strict=True)]
    fields = (_Field(name, then, name == "time_local") for name, then in zip(names, pieces[2::3], strict=True))
    return _steps([_Field("", lead), *fields])


def w3c_formats(header: str) -> list[Format]:
    """The header does not say whether tabs or spaces separate the fields, or whether they are quoted."""
    written = header.partition(":")[2].lower().replace("(", "-").replace(")", "").split()
    names = [_W3C.get(name, "other") for name in written]
    formats = []
    for separator, kind in (("\t", Kind.PERHAPS_QUOTED), (" ", Kind.WORD), (" ", Kind.PERHAPS_QUOTED)):
        steps = _steps([_Field(name, separator * (at < len(names))) for at, name in enumerate(names, 1)])
        formats.append((*(s._replace(kind=kind) if s.kind <= Kind.TEXT else s for s in steps), Step(Kind.END)))
    return formats


def _percent_fields(text: str) -> Iterator[_Field]:
    is_goaccess = bool(re.search(r"%\^(?!t[io])|%[dx]", re.sub(r"\{[^}]*\}", "", text)))
    text = text.replace("%t %^]", "%t %t]") if is_goaccess else re.sub(r"%%|%t", _bracketed, text)
    lead, *pieces = _PERCENT_VARIABLE.split(text)
    yield _Field("", lead)
    for option, letter, then in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        if letter == "%":
            yield _Field("", "%" + then)
        elif is_goaccess:
            yield _Field(_GOACCESS.get(letter, "other"), then)
        elif letter == "t":
            yield _Field("time", then, (option or "").count(" "))
        elif letter in "ioCen":
            yield _Field("http_" + (option or "").lower().replace("-", "_") if letter == "i" else "text", then)
        else:
            yield _Field(_APACHE.get(letter, "other"), then)


def _bracketed(match: re.Match[str]) -> str:
    return "[%{day zone}t]" if match[0] == "%t" else match[0]


def _steps(fields: list[_Field]) -> Format:
    if len(fields) > _MAX_FIELDS:
        raise ValueError(f"the log format has over {_MAX_FIELDS} fields")
    fields = _joined(fields)
    names = [field.name for field in fields]
    parts = {part: name for name, part in reversed(_PARTS.items()) if name in names}
    if Part.CLIENT not in parts and Part.FORWARDED in parts:
        parts[Part.CLIENT] = parts.pop(Part.FORWARDED)
    if Part.REQUEST in parts:
        parts = {part: name for part, name in parts.items() if part not in (Part.METHOD, Part.TARGET, Part.QUERY)}
    places = {names.index(name): part for part, name in parts.items()}
    steps, before = [], ""
    for at, (name, then, spaces) in enumerate(fields):
        part = places.get(at, Part.UNUSED)
        if not name:
            kind = Kind.NOTHING
        elif before.endswith('"') and then.startswith('"') and part != Part.STATUS:
            kind = Kind.QUOTED
        elif (known := _KINDS.get(part if part != Part.UNUSED else _PARTS.get(name, part))) is not None:
            kind = known
        elif name == "number":
            kind = Kind.NUMBER
        else:
            kind = Kind.TEXT if _TEXT.fullmatch(name) and _PARTS.get(name) != Part.FORWARDED else Kind.WORD
        steps += [Step(kind, part, then, spaces)] if name or then else []
        before = then
    return tuple(steps)


def _joined(fields: list[_Field]) -> list[_Field]:
    """Fields with nothing between them are one, as in `$uri$is_args$args`. So are the pieces of a time."""
    joined: list[_Field] = []
    for field in fields:
        last = joined[-1] if joined else _Field("", "")
        if last.name == field.name and last.name in ("time", "time_utc") and len(last.then.strip()) <= 1:
            joined[-1] = _Field(last.name, field.then, last.spaces + field.spaces + sum(map(str.isspace, last.then)))
        elif last.name and field.name and not last.then:
            name = last.name if last.name in _PARTS else field.name
            joined[-1] = _Field(name, field.then, last.spaces + field.spaces)
        else:
            joined.append(field)
    return joined
