"""The JSON API. An entity's name travels in the query or the body, never in the path, since it may hold anything."""

import time
from typing import Annotated, TypeVar

import msgspec
from flask import Blueprint, Response, abort, request
from msgspec import Meta
from werkzeug.exceptions import HTTPException

from sentinel.common.errors import UserError
from sentinel.common.units import DAY
from sentinel.engine.alerts.alert import Alert, Feedback
from sentinel.engine.commands import Forget, Judge, Mute, NameCause, Pause
from sentinel.serve import entities, models
from sentinel.serve.source import Source
from sentinel.supervised.causes import check_cause
from sentinel.visitors import views as visitors

T = TypeVar("T")

Pattern = Annotated[str, Meta(max_length=4096)]
Seconds = Annotated[float, Meta(ge=0, le=366 * DAY)]  # from now; 0 ends what is under way
Limit = Annotated[int, Meta(ge=1, le=10_000)]

_LARGEST_BODY = 64 << 10


class AlertsQuery(msgspec.Struct, forbid_unknown_fields=True):
    entity: str | None = None
    active: bool | None = None


class EntitiesQuery(msgspec.Struct, forbid_unknown_fields=True):
    match: Pattern = "*"
    limit: Limit = 1000


class AboutSites(msgspec.Struct, forbid_unknown_fields=True):
    site: str | None = None


class VisitorsQuery(AboutSites):
    limit: Limit = 100


class AboutVisitor(msgspec.Struct, forbid_unknown_fields=True):
    site: str
    visitor: str


class ModelsQuery(msgspec.Struct, forbid_unknown_fields=True):
    model: str | None = None
    entity: str | None = None
    limit: Limit = 100


class AboutEntity(msgspec.Struct, forbid_unknown_fields=True):
    entity: str


class FeedbackBody(msgspec.Struct, forbid_unknown_fields=True):
    feedback: Feedback | None = None
    cause: str | None = None  # an empty one withdraws it

    def __post_init__(self) -> None:
        if self.feedback is None and self.cause is None:
            raise ValueError("give `feedback`, `cause` or both")
        try:
            self.cause = self.cause and check_cause(self.cause)
        except UserError as error:
            raise ValueError(str(error)) from None


class MuteBody(AboutEntity):
    seconds: Seconds


class MaintenanceBody(msgspec.Struct, forbid_unknown_fields=True):
    match: Pattern
    seconds: Seconds


def routes(source: Source) -> Blueprint:
    api = Blueprint("api", __name__)
    api.app_errorhandler(HTTPException)(_explain)

    @api.get("/alerts")
    def list_alerts() -> Response:
        query = read_query(AlertsQuery)
        with source.reading() as engine:
            found = engine.alerts.active() + engine.alerts.closed[::-1]
        return as_json([a for a in found if query.entity in (None, a.entity) and query.active in (None, a.active)])

    @api.get("/alerts/<alert_id>")
    def show_alert(alert_id: str) -> Response:
        return as_json(_alert(source, alert_id))

    @api.post("/alerts/<alert_id>/feedback")
    def give_feedback(alert_id: str) -> Response:
        body, alert = _body(FeedbackBody), _alert(source, alert_id)
        if body.feedback:
            source.submit(Judge(alert.id, body.feedback))
        if body.cause is not None:
            source.submit(NameCause(alert.id, body.cause or None))
        return as_json(_alert(source, alert_id))

    @api.get("/entities")
    def list_entities() -> Response:
        query = read_query(EntitiesQuery)
        return as_json(entities.listing(source, query.match, query.limit))

    @api.get("/entity")
    def show_entity() -> Response:
        name = read_query(AboutEntity).entity
        return as_json(entities.detail(source, name) or abort(404, _no_entity(name)))

    @api.post("/forget")
    def forget() -> Response:
        body = _body(AboutEntity)
        with source.reading() as engine:
            if body.entity not in engine.registry.entity_rows:
                abort(404, _no_entity(body.entity))
        source.submit(Forget(body.entity, time.time()))
        return as_json(body)

    @api.post("/mute")
    def mute() -> Response:
        body = _body(MuteBody)
        with source.reading() as engine:
            known, alerts = body.entity in engine.registry.entity_rows, engine.alerts.active()
        # An alert about the whole fleet has an entity that owns no series.
        if not known and all(alert.entity != body.entity for alert in alerts):
            abort(404, _no_entity(body.entity))
        until = time.time() + body.seconds
        source.submit(Mute(body.entity, until))
        return as_json({"entity": body.entity, "until": until})

    @api.post("/maintenance")
    def maintenance() -> Response:
        body = _body(MaintenanceBody)
        matched = len(entities.matching(source, body.match))
        if not matched:
            abort(404, f"no entity matches {body.match!r}")
        now = time.time()
        source.submit(Pause(body.match, now, now + body.seconds))
        return as_json({"matched": matched, "until": now + body.seconds})

    @api.get("/models")
    def list_models() -> Response:
        query = read_query(ModelsQuery)
        found = models.listing(source, query.limit, query.model, query.entity)
        if query.model is not None and not found["models"]:
            abort(404, f"no model is named {query.model!r}")
        return as_json(found)

    @api.get("/inputs")
    def show_inputs() -> Response:
        return as_json(source.inputs())

    _add_visitors(api, source)
    return api


def _add_visitors(api: Blueprint, source: Source) -> None:
    @api.get("/visitors")
    def list_visitors() -> Response:
        query = read_query(VisitorsQuery)
        with source.visitors() as tracker:
            sites = [site for site in visitors.sites(tracker) if query.site in (None, site.site)]
            ranked = visitors.ranked(tracker, query.site, query.limit)
        if query.site is not None and not sites:
            abort(404, f"no site is named {query.site!r}")
        return as_json({"sites": sites, "visitors": ranked})

    @api.get("/visitor")
    def show_visitor() -> Response:
        query = read_query(AboutVisitor)
        with source.visitors() as tracker:
            found = visitors.find(tracker, query.site, query.visitor)
        return as_json(found or abort(404, f"{query.site!r} remembers no visitor {query.visitor!r}"))

    @api.get("/block-list")
    def block_list() -> Response:
        query = read_query(AboutSites)
        with source.visitors() as tracker:
            if not tracker.settings.block_list:
                abort(404, "the block list is off; turn it on with visitors.block_list")
            addresses = visitors.block_list(tracker, time.time(), query.site)
        return Response("".join(f"{address}\n" for address in addresses), mimetype="text/plain")


def as_json(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, mimetype="application/json")


def _alert(source: Source, alert_id: str) -> Alert:
    with source.reading() as engine:
        return engine.alerts.by_id(alert_id) or abort(404, f"no open or recent alert has the id {alert_id!r}")


def _no_entity(name: str) -> str:
    return f"no entity is named {name!r}"


def read_query(model: type[T]) -> T:
    try:
        return msgspec.convert(request.args.to_dict(), model, strict=False)
    except msgspec.ValidationError as error:
        abort(400, f"bad query: {error}")


def _body(model: type[T]) -> T:
    # Another site's page can post a form or plain text here without asking, but not JSON.
    if request.mimetype != "application/json":
        abort(415, "the body must be JSON, sent with Content-Type: application/json")
    if (request.content_length or 0) > _LARGEST_BODY:
        abort(413, f"the body is over {_LARGEST_BODY:,} bytes")
    try:
        return msgspec.json.decode(request.get_data(), type=model)
    except ValueError as error:
        abort(400, f"bad body: {error}")


def _explain(error: HTTPException) -> Response | HTTPException:
    """Errors of the API are JSON too, those of routing included."""
    if not request.path.startswith("/api/"):
        return error
    response = as_json({"error": error.description}, error.code or 500)
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response
