"""Queries about alerts."""

import time
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from sentinel.engine import charts
from sentinel.engine.alerts.alert import FLEET, Alert, Feedback, Kind, Severity
from sentinel.engine.alerts.archive import end_of, terms_of
from sentinel.engine.alerts.store import HISTORY
from sentinel.engine.annotation_views import mark_charts
from sentinel.engine.commands import Judge, NameCause
from sentinel.engine.engine import Engine
from sentinel.queries.query import LabelFilter, Limit, Lookup, Query, QueryError, StateAccess, Time, labels_in

Cursor = Annotated[str, Meta(pattern=r"^[012]_-?\d{1,20}(\.\d{1,30})?(e[-+]\d{1,3})?_\w{1,64}\Z")]
_Place = tuple[int, float, str]


class ListAlerts(Query[StateAccess, list[Alert]]):
    """Open incidents, other open alerts, and then the closed ones from the latest back."""

    entity: str | None = None
    active: bool | None = None
    incident: str | None = None
    since: Time | None = None  # it was open at some moment from then
    until: Time | None = None
    severity: Severity | None = None
    paged: bool | None = None
    kind: Kind | None = None
    label: LabelFilter | None = None
    limit: Limit | None = None  # without one: all members of an incident, or all open alerts and the latest closed
    after: Cursor | None = None

    def answer(self, state: StateAccess) -> list[Alert]:
        with state.reading() as engine:
            at_hand, archive = engine.alerts.active() + engine.alerts.closed, engine.alerts.archive.copy()
        terms = self._terms()
        after = (int((parts := self.after.split("_", 2))[0]), float(parts[1]), parts[2]) if self.after else None
        found = self._page(self._matching(at_hand, terms, after))
        for block in sorted(archive.blocks, key=lambda block: -block.latest) if not self.active else ():
            if self._is_full(found) and (found[-1].active or block.latest < end_of(found[-1])):
                break
            is_passed = after is not None and after[0] == 2 and block.earliest > -after[1]
            if self._overlaps(block.earliest, block.latest) and not is_passed and block.may_hold(terms):
                found += self._matching(archive.unpack(block), terms, after)
                found = found if self._is_unlimited else self._page(found)
        return self._page(found)

    def merge(self, views: list[list[Alert]]) -> list[Alert]:
        # Every partition has a copy of each incident, which is open while any copy is.
        copies = sorted((alert for view in views for alert in view), key=lambda alert: alert.active)
        return self._page({alert.id: alert for alert in copies}.values())

    def next_after(self, page: list[Alert]) -> str | None:
        """The `after` of the following page, unless this one is the last."""
        return "_".join(map(str, _place(page[-1]))) if self._is_full(page) else None

    def _terms(self) -> set[str]:
        facts = {"entity": self.entity, "part_of": self.incident, "severity": self.severity}
        facts |= {"kind": self.kind, "paged": None if self.paged is None else str(self.paged)}
        given = {f"{name} {value}" for name, value in facts.items() if value is not None}
        return given | {f"label {key}={value}" for key, value in labels_in(self.label).items()}

    def _matching(self, alerts: list[Alert], terms: set[str], after: _Place | None) -> list[Alert]:
        return [
            alert
            for alert in alerts
            if self.entity in (None, alert.entity) and self.active in (None, alert.active)
            if self._overlaps(alert.onset, end_of(alert)) and not (self.incident and alert.kind == "fleet")
            if (after is None or _place(alert) > after) and (not terms or terms <= terms_of(alert))
        ]

    def _overlaps(self, start: float, end: float) -> bool:
        return (self.since is None or end >= self.since) and (self.until is None or start <= self.until)

    @property
    def _is_unlimited(self) -> bool:
        return self.limit is None and self.incident is not None

    def _page(self, alerts: Iterable[Alert]) -> list[Alert]:
        ordered = sorted(alerts, key=_place)
        return ordered if self._is_unlimited else ordered[: self.limit or sum(a.active for a in ordered) + HISTORY]

    def _is_full(self, page: list[Alert]) -> bool:
        if self.limit or self._is_unlimited:
            return len(page) == self.limit
        return sum(not alert.active for alert in page) == HISTORY


def _place(alert: Alert) -> _Place:
    if alert.active:
        return int(alert.kind != "fleet"), float(alert.start), alert.id
    return 2, -float(end_of(alert)), alert.id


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
