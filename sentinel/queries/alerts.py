"""Queries about alerts."""

import time
from typing import Literal

from sentinel.engine import charts
from sentinel.engine.alerts.alert import FLEET, Alert, Feedback
from sentinel.engine.alerts.store import HISTORY
from sentinel.engine.annotation_views import mark_charts
from sentinel.engine.commands import Judge, NameCause
from sentinel.engine.engine import Engine
from sentinel.queries.query import Lookup, Query, QueryError, StateAccess


class ListAlerts(Query[StateAccess, list[Alert]]):
    entity: str | None = None
    active: bool | None = None
    incident: str | None = None

    def answer(self, state: StateAccess) -> list[Alert]:
        with state.reading() as engine:
            found = engine.alerts.active() + engine.alerts.closed[::-1]
        found = [alert for alert in found if self.incident in (None, alert.part_of)]
        return [a for a in found if self.entity in (None, a.entity) and self.active in (None, a.active)]

    def merge(self, views: list[list[Alert]]) -> list[Alert]:
        # Every partition has a copy of each incident, which is open while any copy is.
        copies = sorted((alert for view in views for alert in view), key=lambda alert: alert.active)
        alerts = {alert.id: alert for alert in copies}.values()
        active = sorted((a for a in alerts if a.active), key=lambda a: (a.kind != "fleet", a.start))
        closed = sorted((a for a in alerts if not a.active), key=lambda a: -(a.end or 0))
        return active + closed[:HISTORY]


class GetAlert(Lookup[Alert]):
    alert_id: str

    def answer(self, state: StateAccess) -> Alert:
        with state.reading() as engine:
            return _find(engine, self.alert_id)


class GetAlertCharts(Lookup[charts.AlertCharts]):
    alert_id: str

    def answer(self, state: StateAccess) -> charts.AlertCharts:
        with state.reading() as engine:
            alert = _find(engine, self.alert_id)
            view = charts.of_alert(engine, alert, time.time())
            mark_charts(engine, alert.entity, view.charts)
        return view


class GiveFeedback(GetAlert):
    writes = True

    feedback: Feedback | Literal[""] | None  # an empty one withdraws it
    cause: str | None  # likewise

    def answer(self, state: StateAccess) -> Alert:
        alert = super().answer(state)
        if self.feedback is not None:
            state.submit(Judge(alert.id, self.feedback or None))
        if self.cause is not None:
            state.submit(NameCause(alert.id, self.cause or None))
        return super().answer(state)

    def is_complete(self, view: Alert) -> bool:
        """Every copy of an incident must take the change."""
        return view.entity != FLEET


def _find(engine: Engine, alert_id: str) -> Alert:
    if alert := engine.alerts.by_id(alert_id):
        return alert
    raise QueryError(f"no open or recent alert has the id {alert_id!r}")
