"""Hands out the whole state. It is a POST of JSON, so that it is guarded as the routes that change things are."""

import threading
from contextlib import ExitStack

from flask import Blueprint, Response, abort, request

from sentinel.serve.source import Source

_under_way = threading.Lock()  # each holds a thread, and may take as much memory as the state


def routes(source: Source) -> Blueprint:
    backup = Blueprint("backup", __name__)

    @backup.post("/backup")
    def send_checkpoint() -> Response:
        request.get_json()
        if not _under_way.acquire(timeout=1):
            abort(409, "another backup is under way")
        with ExitStack() as cleanup:
            cleanup.callback(_under_way.release)
            response = Response(cleanup.enter_context(source.backup()), mimetype="application/octet-stream")
            response.call_on_close(cleanup.pop_all().close)
        return response

    return backup
