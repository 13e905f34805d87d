"""The HTTP routes."""

import math

from flask import Flask, Response, request

from sentinel.common.exposition import CONTENT_TYPE
from sentinel.ingest.http.push import PATHS
from sentinel.serve import api, backup, page, push
from sentinel.serve.guard import Guard
from sentinel.serve.metrics.scrape import Metrics
from sentinel.serve.settings import HttpSettings
from sentinel.serve.source import Source


def make_app(source: Source, settings: HttpSettings) -> Flask:
    app, metrics = Flask(__name__, static_folder=None), Metrics(source, settings)
    guard = Guard(settings)
    guard.protect(app)
    app.wsgi_app = push.in_front_of(app.wsgi_app, source, guard)  # type: ignore[method-assign, assignment]
    for path in PATHS:  # so that Flask knows of them, though a POST never gets this far
        app.add_url_rule(path, path, methods=["POST"])
    app.register_blueprint(api.routes(source), url_prefix="/api")
    app.register_blueprint(backup.routes(source), url_prefix="/api")
    app.register_blueprint(page.routes())

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(metrics.render(), content_type=CONTENT_TYPE)

    @app.get("/healthz")
    def alive() -> Response:
        health, within = source.health(), request.args.get("within", math.inf, type=float)
        return _verdict("ingest has stalled" if health.stalled or health.halted > within else None)

    @app.get("/readyz")
    def ready() -> Response:
        return _verdict(source.health().problem)

    return app


def _verdict(problem: str | None) -> Response:
    return Response(f"{problem or 'ok'}\n", 503 if problem else 200, mimetype="text/plain")
