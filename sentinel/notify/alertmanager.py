"""Alertmanager's v2 API, which knows an alert by its labels and forgets one that is not repeated.

It tells nobody of an end unless it remembers telling them of the start. So a page that it may have missed fires late.
"""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from sentinel.engine.alerts.alert import Alert, Route, Severity
from sentinel.engine.alerts.pages import ids_for, labels_for, routes_of
from sentinel.notify.endpoint import Endpoint
from sentinel.notify.outbox import Notification
from sentinel.notify.sender import RepeatingSender, link, title
from sentinel.notify.settings import AlertmanagerSettings

_LEASE = 15  # reminders that may be missed, so that a restart of Sentinel does not read as a recovery
_MARGIN = 2.0  # seconds by which Alertmanager may be behind a proxy that dates its answers
_LATE_SECONDS = 330.0  # its default group_wait and group_interval, by when it has told of an alert

_State = tuple[Alert, dict[str, str], bool]  # with its labels there, and whether it fires


class Alertmanager(RepeatingSender):
    def __init__(self, settings: AlertmanagerSettings, page_url: str) -> None:
        self._endpoint, self._page_url = Endpoint(settings, "/api/v2/alerts"), page_url
        self.remind_seconds = settings.resend_seconds
        self._lease = _LEASE * settings.resend_seconds
        self._lead = 0.0  # of its clock over ours

    def remind(self, alerts: Sequence[Alert], endings: Sequence[Notification] = ()) -> None:
        """What fires comes last, so an old ending never undoes a new page with the same labels."""
        states = sorted((one for each in endings for one in _ended(each, self.still_fires(each))), key=_fires)
        states += [one for alert in alerts for one in _states(alert, alert.severity, routes_of(alert), True)]
        latest = {frozenset(state[1].items()): state for state in states}
        if latest:
            self._post(list(latest.values()))

    def fires_until(self, ending: Notification, was_taken: bool) -> float:
        """Whoever has muted a page knows of it."""
        is_late = ending.was == "critical" and not ending.alert.active and not was_taken
        return time.time() + _LATE_SECONDS if is_late else 0.0

    def still_fires(self, ending: Notification) -> bool:
        return time.time() < (ending.fires_until or 0)

    def _post(self, states: Sequence[_State]) -> None:
        """Alertmanager compares an end with its own clock: one that is to come fires, and one that is past resolves."""
        for _ in range(2):  # again only if its answer shows that the ends were dated by a wrong guess
            guess, now = self._lead, time.time()
            earlier, later = sorted((now, now + guess))  # the answer may have been dated by a proxy
            body = msgspec.json.encode([self._describe(*state, earlier, later) for state in states])
            theirs = self._endpoint.post(body)
            self._lead = theirs - time.time() if theirs else 0.0
            if abs(self._lead - guess) <= _MARGIN:
                return

    def _describe(
        self, alert: Alert, labels: dict[str, str], firing: bool, earlier: float, later: float
    ) -> dict[str, object]:
        end = later + self._lease if firing else earlier - _MARGIN
        start = min(max(alert.start, 0), earlier - _MARGIN)  # it goes by its samples' clock, which may be anywhere
        over = ", already over" if firing and not (alert.active or alert.accepted) else ""
        accepted = {"accepted": "true"} if alert.accepted else {}  # as a label, it would make another alert of it
        runbook = {"runbook_url": alert.runbook} if alert.runbook else {}
        return {
            "labels": labels,
            "annotations": {"summary": title(alert) + over, "description": alert.story, **accepted, **runbook},
            "generatorURL": link(self._page_url, alert),
            "startsAt": datetime.fromtimestamp(start, UTC),
            "endsAt": datetime.fromtimestamp(end, UTC),
        }


def _fires(state: _State) -> bool:
    return state[2]


def _ended(ending: Notification, still_fires: bool) -> list[_State]:
    """A change of severity or of another label ends one of Alertmanager's alerts and starts another."""
    alert = ending.alert
    before = _states(alert, ending.was, ending.former_routes or routes_of(alert), still_fires) if ending.was else []
    after = _states(alert, alert.severity, routes_of(alert), still_fires) if ending.change != "resolved" else []
    return [state for state in before if state not in after]


def _states(alert: Alert, severity: Severity, routes: Sequence[Route], firing: bool) -> list[_State]:
    def labels(route: Route) -> dict[str, str]:
        own = {"alertname": f"Sentinel{route.kind.title()}", "severity": severity}
        return own | labels_for(route) | ids_for(alert, route, severity)

    return [(alert, labels(route), firing) for route in routes]
