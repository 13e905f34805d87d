"""Serves the routes from threads of their own."""

import copy
import logging
import socket
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import create_server
from waitress.task import WSGITask

from sentinel.common.errors import UserError
from sentinel.serve.settings import HttpSettings

MAX_BODY_BYTES = 1 << 20
MAX_HEADER_BYTES = 64 << 10
RETRY_SOON = {"Retry-After": "2"}
_PATIENCE = 30  # seconds for a client to send a whole request, or to read an answer and begin the next request
_SLOWEST_READER = 100_000  # bytes a second, which a large answer is given on top
_CROWDED_PATIENCE = 0.5  # seconds, while no connection is free
_MOST_SOCKETS = 100
_READ_BYTES = 128 << 10  # most requests of remote write at once
_ROUND = 0.25  # seconds
_BUFFER_BYTES = 256 << 20  # more than any answer: none waits on a disk that may be full, or holds a thread


def bind(settings: HttpSettings) -> socket.socket:
    host, port = settings.address
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise UserError(f"cannot serve HTTP on {settings.listen}: {cause}; choose another with --listen") from None
    return listener


def _is_news(record: logging.LogRecord) -> bool:
    """Waitress warns when its listener is closed, which is how a clean stop ends it, and each time that it is full."""
    return record.msg != "unhandled close event" and "connection limit" not in str(record.msg)


class _Request(HTTPRequestParser):
    """Has the limit on its body that goes with its path."""

    def __init__(self, largest_body: Callable[[str], int], adjustments: Any) -> None:
        super().__init__(adjustments)
        self._largest_body, self.path = largest_body, ""

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if self.chunked or self.content_length >= MAX_BODY_BYTES:
            self.adj = copy.copy(self.adj)
            self.adj.max_request_body_size = self._largest_body(self.path)


class _Task(WSGITask):
    def set_close_on_finish(self) -> None:
        """Waitress would hang up after each 204, for want of a Content-Length."""
        if self.has_body or self.version != "1.1" or self.request.connection_close:  # type: ignore[attr-defined]
            super().set_close_on_finish()


class _Connection(HTTPChannel):
    """Has a deadline. Waitress's own time-out starts again with every byte."""

    task_class = _Task

    def __init__(self, largest_body: Callable[[str], int], *arguments: Any, **options: Any) -> None:
        self.parser_class = partial(_Request, largest_body)  # type: ignore[assignment]
        self._allow(0)
        self._is_asking = False
        super().__init__(*arguments, **options)

    @property
    def waits_for_client(self) -> bool:
        return bool(self.total_outbufs_len or not self.requests)

    def writable(self) -> bool:
        """Not while a thread is sending, or the loop would spin. That thread wakes it afterwards."""
        if not (super().writable() and self.outbuf_lock.acquire(blocking=False)):
            return False
        self.outbuf_lock.release()
        return True

    def received(self, data: bytes) -> bool:
        if not self._is_asking:
            self._is_asking = True
            self._allow(0)
        return super().received(data)

    def write_soon(self, data: bytes) -> int:
        self._is_asking = False
        self._allow(self.total_outbufs_len + len(data))
        return super().write_soon(data)

    def _allow(self, answer_bytes: int) -> None:
        self.since = time.monotonic()
        self.deadline = self.since + _PATIENCE + answer_bytes / _SLOWEST_READER


def _serve(sockets: dict[int, Any]) -> None:
    """Waitress's loop, which between rounds hangs up on the late, and makes room so that the slow hold up nobody."""
    while sockets:
        wasyncore.loop(_ROUND, use_poll=True, map=sockets, count=1)
        now, connections = time.monotonic(), [each for each in list(sockets.values()) if isinstance(each, _Connection)]
        for each in sorted((each for each in connections if each.waits_for_client), key=lambda each: each.deadline):
            if now < (each.since + _CROWDED_PATIENCE if len(sockets) >= _MOST_SOCKETS else each.deadline):
                break
            each.handle_close()


def serve_in_background(
    app: WSGIApplication,
    listener: socket.socket,
    threads: int,
    largest_body: Callable[[str], int] = lambda _: MAX_BODY_BYTES,
) -> threading.Thread:
    sockets: dict[int, Any] = {}
    server: Any = create_server(
        app,
        sockets,
        sockets=[listener],
        ident="sentinel",
        threads=threads,
        connection_limit=_MOST_SOCKETS,
        clear_untrusted_proxy_headers=False,  # the guard must see them
        max_request_body_size=MAX_BODY_BYTES,
        max_request_header_size=MAX_HEADER_BYTES,
        recv_bytes=_READ_BYTES,
        inbuf_overflow=MAX_BODY_BYTES,
        outbuf_overflow=_BUFFER_BYTES,
        outbuf_high_watermark=_BUFFER_BYTES,
        log_socket_errors=False,
    )
    server.channel_class = partial(_Connection, largest_body)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
    logging.getLogger("waitress").addFilter(_is_news)
    thread = threading.Thread(target=_serve, args=[sockets], name="http", daemon=True)
    thread.start()
    return thread
