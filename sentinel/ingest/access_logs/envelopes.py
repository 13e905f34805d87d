"""Docker's and the journal's JSON around a line that a server wrote."""

import re

import msgspec

_ENVELOPE = re.compile(rb'\{(?<![^\n]\{)(?:"log": ?"[^\n]*"stream": ?"|[^\n]*"__CURSOR" ?:)[^\n]*')


class _Envelope(msgspec.Struct, gc=False):
    log: str = ""
    message: str = msgspec.field(default="", name="MESSAGE")


_decode = msgspec.json.Decoder(_Envelope).decode


def unwrapped(block: bytes) -> bytes:
    """With the same number of lines."""
    return _ENVELOPE.sub(_content, block) if b'{"log":' in block or b'"__CURSOR"' in block else block


def _content(match: re.Match[bytes]) -> bytes:
    try:
        envelope = _decode(match[0])
    except (ValueError, RecursionError):
        return match[0]
    return (envelope.log or envelope.message).encode().translate(None, b"\r\n") or match[0]
