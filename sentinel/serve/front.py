"""Serves HTTP from the first moment: by itself while Sentinel starts, and then through the service.

It imports little, so that it can answer before the rest is even loaded.
"""

import logging
import math
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Response, jsonify, request

from sentinel.common.activity import current_activity
from sentinel.serve import page
from sentinel.serve.guard import Guard
from sentinel.serve.server import MAX_BODY_BYTES, RETRY_SOON, bind, serve_in_background
from sentinel.serve.settings import HttpSettings

log = logging.getLogger(__name__)

_LONG_WAIT = 4.0  # seconds


class Responder(Protocol):
    def answer(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]: ...

    def largest_body(self, path: str) -> int: ...


class Starting:
    """Has the page, and is alive. All else fails with 503: senders try again, and Prometheus counts no scrape.

    A scrape that succeeded would say that no alert is open, before the state is there to tell.
    """

    def __init__(self, settings: HttpSettings, largest_push: int) -> None:
        self._largest_push, self._began = largest_push, time.monotonic()
        self._app = Flask(__name__, static_folder=None)
        Guard(settings).protect(self._app)
        self._app.register_blueprint(page.routes())
        self._app.before_request(self._explain)

    def answer(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return self._app(request, start_response)

    def largest_body(self, path: str) -> int:
        """A sender drops what is refused as too large."""
        return max(self._largest_push, MAX_BODY_BYTES)

    def _explain(self) -> Response | None:
        if request.blueprint == "page":
            return None
        text = f"starting: {current_activity()}"
        response = (
            jsonify(error=text) if request.path.startswith("/api/") else Response(f"{text}\n", mimetype="text/plain")
        )
        waited, within = time.monotonic() - self._began, request.args.get("within", math.inf, type=float)
        if request.path != "/healthz" or waited > within:
            response.status_code = 503
            response.headers.update(RETRY_SOON)
        return response


class Front:
    def __init__(self, settings: HttpSettings, listener: socket.socket, largest_push: int, threads: int) -> None:
        self._responder: Responder = Starting(settings, largest_push)
        self._url = f"http://{settings.listen}"
        self.thread = serve_in_background(
            lambda *asked: self._responder.answer(*asked),
            listener,
            threads,
            lambda path: self._responder.largest_body(path),
        )
        self._reminder = threading.Timer(
            _LONG_WAIT, lambda: log.info("%s is starting: %s", self._url, current_activity())
        )
        self._reminder.daemon = True
        self._reminder.start()

    def hand_over(self, responder: Responder) -> None:
        self._reminder.cancel()
        self._responder = responder
        log.info("serving %s", self._url)


@contextmanager
def serving(settings: HttpSettings, largest_push: int, threads: int = 4) -> Iterator[Front]:
    with bind(settings) as listener:
        yield Front(settings, listener, largest_push, threads)
