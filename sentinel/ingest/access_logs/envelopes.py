"""The JSON that Docker, the journal and log shippers put around a line that a server wrote, and colours."""

import re
from codecs import BOM_UTF8

import msgspec

_ENVELOPE = re.compile(rb'\{(?<![^\n]\{)(?:"log": ?"[^\n]*"stream": ?"|[^\n]*"__CURSOR" ?:)[^\n]*')
# A shipper's JSON may have the request's fields too, so it is opened only for a line in the common format.
_SHIPPED = re.compile(
    rb'^\{[^\n]*?"(?:log|message|textPayload)": ?("[^\s"]++ - [^\s"]++ \[[^]"\n]++\] \\"(?:[^"\\\n]++|\\.)*+")[^\n]*',
    re.MULTILINE,
)
_RECORDS = re.compile(rb'^\{ ?"records": ?\[[^\n]*', re.MULTILINE)  # Azure's Event Hubs
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")


class _Records(msgspec.Struct):
    records: list[msgspec.Raw]


class _Envelope(msgspec.Struct, gc=False):
    log: str = ""
    message: str = msgspec.field(default="", name="MESSAGE")


_decode = msgspec.json.Decoder(_Envelope).decode
_decode_text = msgspec.json.Decoder(str).decode


def unwrapped(block: bytes) -> bytes:
    """With the same number of lines, unless some hold several records."""
    if b'"records"' in block[:16]:
        block = _RECORDS.sub(_records, block.removeprefix(BOM_UTF8))
    if b'{"log":' in block or b'"__CURSOR"' in block:
        block = _ENVELOPE.sub(_content, block)
    if b"\x1b" in block:
        block = _COLOUR.sub(b"", block)
    return _SHIPPED.sub(_shipped_line, block) if b"\\" in block and b'] \\"' in block else block


def _records(match: re.Match[bytes]) -> bytes:
    try:
        return b"\n".join(map(bytes, msgspec.json.decode(match[0], type=_Records).records))
    except (ValueError, RecursionError):
        return match[0]


def _shipped_line(match: re.Match[bytes]) -> bytes:
    try:
        return _decode_text(match[1]).encode().translate(None, b"\r\n")
    except ValueError:
        return match[0]


def _content(match: re.Match[bytes]) -> bytes:
    try:
        envelope = _decode(match[0])
    except (ValueError, RecursionError):
        return match[0]
    return (envelope.log or envelope.message).encode().translate(None, b"\r\n") or match[0]
