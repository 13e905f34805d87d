"""Alertmanager's v2 API, which knows an alert by its labels and forgets one that is not repeated."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from sentinel.engine.alerts.alert import Alert, Route, Severity
from sentinel.engine.alerts.pages import ids_for, labels_for, routes_of
from sentinel.notify.endpoint import Endpoint
from sentinel.notify.outbox import Notification
from sentinel.notify.sender import Sender, link, title
from sentinel.notify.settings import AlertmanagerSettings

_LEASE = 15  # reminders that may be missed, so that a restart of Sentinel does not read as a recovery
_MARGIN = 2.0  # seconds by which Alertmanager may be behind a proxy that dates its answers

_State = tuple[Alert, dict[str, str], bool]  # with its labels there, and whether it fires


class Alertmanager(Sender):
    def __init__(self, settings: AlertmanagerSettings, page_url: str) -> None:
        self._endpoint, self._page_url = Endpoint(settings, "/api/v2/alerts"), page_url
        self.remind_seconds = settings.resend_seconds
        self._lease = _LEASE * settings.resend_seconds
        self._lead = 0.0  # of its clock over ours

    def send(self, notifications: Sequence[Notification]) -> None:
        """A change of severity or of another label ends one of Alertmanager's alerts and starts another."""
        latest: dict[frozenset[tuple[str, str]], _State] = {}
        for notification in notifications:
            alert, states = notification.alert, []
            if notification.was:
                states += _states(alert, notification.was, notification.former_routes or routes_of(alert), False)
            if notification.change != "resolved":
                states += _states(alert, alert.severity, routes_of(alert), True)
            latest |= {frozenset(state[1].items()): state for state in states}
        self._post(list(latest.values()))

    def remind(self, alerts: Sequence[Alert]) -> None:
        self._post([state for alert in alerts for state in _states(alert, alert.severity, routes_of(alert), True)])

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
        start = min(max(alert.start, 0), earlier, end)  # an alert goes by its samples' clock, which may be anywhere
        accepted = {"accepted": "true"} if alert.accepted else {}  # as a label, it would make another alert of it
        runbook = {"runbook_url": alert.runbook} if alert.runbook else {}
        return {
            "labels": labels,
            "annotations": {"summary": title(alert), "description": alert.story, **accepted, **runbook},
            "generatorURL": link(self._page_url, alert),
            "startsAt": datetime.fromtimestamp(start, UTC),
            "endsAt": datetime.fromtimestamp(end, UTC),
        }


def _states(alert: Alert, severity: Severity, routes: Sequence[Route], firing: bool) -> list[_State]:
    def labels(route: Route) -> dict[str, str]:
        own = {"alertname": f"Sentinel{route.kind.title()}", "severity": severity}
        return own | labels_for(route) | ids_for(alert, route, severity)

    return [(alert, labels(route), firing) for route in routes]
