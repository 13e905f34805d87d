"""Caddy's JSON, whose headers differ from line to line, so that no reader by a layout of keys would fit for long."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec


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
    request: _CaddyRequest
    status: int
    size: int = 0
    ts: float | str | None = None  # the console format has it in front


from_text = msgspec.json.Decoder(_Caddy).decode
from_tree = partial(msgspec.convert, type=_Caddy)


def read(decode: Callable[[Any], _Caddy], source: object, prefix_time: str | None) -> tuple[Any, ...] | None:
    """The fields of a line, or None if it is not Caddy's."""
    try:
        entry = decode(source)
    except ValueError:
        return None
    request, headers = entry.request, entry.request.headers
    peer = request.client_ip or request.remote_ip or request.remote_addr
    told = (",".join(headers.referrer), ",".join(headers.agent), ",".join(headers.forwarded)) if headers else [None] * 3
    time = prefix_time if entry.ts is None else entry.ts
    is_whole = peer and time is not None
    return (peer, time, request.method, request.uri, entry.status, entry.size, *told) if is_whole else None
