"""Serves the routes from threads of their own."""

import logging
import socket
import threading
from wsgiref.types import WSGIApplication

from waitress.server import create_server

from sentinel.common.errors import UserError
from sentinel.serve.settings import HttpSettings

MAX_BODY_BYTES = 1 << 20
MAX_HEADER_BYTES = 64 << 10
_PATIENCE = 30  # seconds for a client that neither sends nor reads
_BUFFER_BYTES = 256 << 20  # more than any answer: none waits on a disk that may be full, or holds a thread


def bind(settings: HttpSettings) -> socket.socket:
    host, port = settings.address
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise UserError(f"cannot serve HTTP on {settings.listen}: {cause}; choose another with --listen") from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # waitress never gives up on a client that has stopped reading
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _PATIENCE)
    return listener


def _is_news(record: logging.LogRecord) -> bool:
    """Waitress warns when its listener is closed, which is how a clean stop ends it."""
    return record.msg != "unhandled close event"


def serve_in_background(app: WSGIApplication, listener: socket.socket, threads: int) -> threading.Thread:
    server = create_server(
        app,
        sockets=[listener],
        ident="sentinel",
        threads=threads,
        asyncore_use_poll=True,
        max_request_body_size=MAX_BODY_BYTES,
        max_request_header_size=MAX_HEADER_BYTES,
        inbuf_overflow=MAX_BODY_BYTES,
        outbuf_overflow=_BUFFER_BYTES,
        outbuf_high_watermark=_BUFFER_BYTES,
        channel_timeout=_PATIENCE,
        cleanup_interval=5,
        log_socket_errors=False,
    )
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
    logging.getLogger("waitress").addFilter(_is_news)
    thread = threading.Thread(target=server.run, name="http", daemon=True)
    thread.start()
    return thread
