"""The page, its assets, and the routes for its charts."""

import time
from typing import Annotated

import msgspec
import numpy as np
from flask import Blueprint, Response, abort, send_from_directory
from msgspec import Meta

from sentinel.serve import api, charts, entities
from sentinel.serve.report import ASSETS
from sentinel.serve.source import Source

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


class ChartsQuery(msgspec.Struct, forbid_unknown_fields=True):
    entity: str
    search: Annotated[str, Meta(max_length=4096)] = ""
    limit: Annotated[int, Meta(ge=1, le=200)] = 24


def routes(source: Source) -> Blueprint:
    page = Blueprint("page", __name__)

    @page.get("/")
    def index() -> Response:
        return asset("index.html")

    @page.get("/assets/<path:name>")
    def asset(name: str) -> Response:
        response = send_from_directory(ASSETS, name)
        response.headers["Content-Security-Policy"] = _POLICY
        return response

    @page.get("/api/alerts/<alert_id>/charts")
    def alert_charts(alert_id: str) -> Response:
        with source.reading() as engine:
            alert = engine.alerts.by_id(alert_id) or abort(404, f"no open or recent alert has the id {alert_id!r}")
            found, until = charts.of_alert(engine, alert), engine.alerts.muted_until.get(alert.entity, 0)
        return api.as_json({"charts": found, "muted_until": until if until > time.time() else None})

    @page.get("/api/entity/charts")
    def entity_charts() -> Response:
        query = api.read_query(ChartsQuery)
        with source.reading() as engine:
            row = engine.registry.entity_rows.get(query.entity)
            if row is None:
                abort(404, f"no entity is named {query.entity!r}")
            [entity] = entities.describe(engine, np.array([row]))
            found = charts.of_entity(engine, query.entity, query.search, query.limit)
        return api.as_json({"entity": entity} | found)

    return page
