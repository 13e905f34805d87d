"""The JSON API. An entity's name travels in the query or the body, never in the path, since it may hold anything."""

import time
from functools import partial
from typing import Any, Literal, TypeVar
from urllib.parse import urlencode

import msgspec
from flask import Blueprint, Response, abort, request
from werkzeug.exceptions import HTTPException

from sentinel.common.errors import UserError
from sentinel.engine.alerts.alert import Feedback
from sentinel.ingest.decode.events import EventBody
from sentinel.queries import alerts, changes, entities, events, forecasts, inputs, models, mutes, visitors
from sentinel.queries.metrics import view_totals
from sentinel.queries.query import Query, QueryError, StateAccess
from sentinel.serve.source import Source
from sentinel.serve.status import status_of
from sentinel.supervised.causes import check_cause

T = TypeVar("T")

_LARGEST_BODY = 64 << 10

# One that writes is a POST with its fields in the body. Any other is a GET with them in the query string.
_QUERIES: dict[str, type[Query[StateAccess, Any]]] = {
    "/changes": changes.ListChanges,
    "/entities": entities.ListEntities,
    "/entity": entities.GetEntity,
    "/entity/charts": entities.GetEntityCharts,
    "/events": events.ListEvents,
    "/events/delete": events.DeleteEvent,
    "/forecast": forecasts.GetForecasts,
    "/capacity": forecasts.ListCapacity,
    "/forget": entities.ForgetEntity,
    "/mute": entities.MuteEntity,
    "/mutes": mutes.ListMutes,
    "/maintenance": entities.StartMaintenance,
    "/models": models.ListModels,
    "/visitors": visitors.ListVisitors,
    "/visitor": visitors.GetVisitor,
    "/visitor/known": visitors.MarkVisitorKnown,
    "/visitor/forget": visitors.ForgetVisitor,
}


class FeedbackBody(msgspec.Struct, forbid_unknown_fields=True):
    feedback: Feedback | Literal[""] | None = None  # an empty one withdraws it
    cause: str | None = None  # likewise

    def __post_init__(self) -> None:
        if self.feedback is None and self.cause is None:
            raise ValueError("give `feedback`, `cause` or both")
        try:
            self.cause = self.cause and check_cause(self.cause)
        except UserError as error:
            raise ValueError(str(error)) from None


def routes(source: Source) -> Blueprint:
    api = Blueprint("api", __name__)
    api.app_errorhandler(HTTPException)(_explain)
    api.app_errorhandler(QueryError)(lambda error: _as_json({"error": str(error)}, error.status))

    def ask(model: type[Query[StateAccess, Any]]) -> Response:
        return _as_json(source.ask(_body(model) if model.writes else _query_string(model)))

    for path, model in _QUERIES.items():
        api.add_url_rule(path, model.__name__, partial(ask, model), methods=["POST" if model.writes else "GET"])

    @api.get("/alerts")
    def list_alerts() -> Response:
        query = _query_string(alerts.ListAlerts)
        response = _as_json(page := source.ask(query))
        if after := query.next_after(page):
            response.headers["Link"] = f'<?{urlencode(request.args.to_dict() | {"after": after})}>; rel="next"'
        return response

    @api.get("/alerts/<alert_id>")
    def show_alert(alert_id: str) -> Response:
        return _as_json(source.ask(alerts.GetAlert(alert_id)))

    @api.get("/alerts/<alert_id>/charts")
    def show_alert_charts(alert_id: str) -> Response:
        return _as_json(source.ask(alerts.GetAlertCharts(alert_id)))

    @api.post("/alerts/<alert_id>/feedback")
    def give_feedback(alert_id: str) -> Response:
        body = _body(FeedbackBody)
        return _as_json(source.ask(alerts.GiveFeedback(alert_id, body.feedback, body.cause)))

    @api.post("/events")
    def record_event() -> Response:
        try:
            annotation = _body(EventBody).annotation(time.time())
        except ValueError as error:
            abort(400, f"bad body: {error}")
        return _as_json(source.ask(events.RecordEvent(annotation)))

    @api.get("/block-list")
    def block_list() -> Response:
        addresses = source.ask(_query_string(visitors.ListBlocked))
        return Response("".join(f"{address}\n" for address in addresses), mimetype="text/plain")

    @api.get("/inputs")
    def show_inputs() -> Response:
        choice = _query_string(inputs.TopicChoice)
        return _as_json(choice.arrivals(source.inputs(), source.ask(inputs.GetIntake())))

    @api.get("/status")
    def show_status() -> Response:
        return _as_json(status_of(source.health(), source.view_each(view_totals).values()))

    return api


def _as_json(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, mimetype="application/json")


def _query_string(model: type[T]) -> T:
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
    response = _as_json({"error": error.description}, error.code or 500)
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response
