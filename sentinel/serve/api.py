"""The JSON API."""

import msgspec
from flask import Blueprint, Response

from sentinel.serve.source import Source


def routes(source: Source) -> Blueprint:
    api = Blueprint("api", __name__)

    @api.get("/alerts")
    def alerts() -> Response:
        with source.reading() as engine:
            found = engine.book.active() + engine.book.closed[::-1]
        return as_json(found)

    return api


def as_json(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, mimetype="application/json")
