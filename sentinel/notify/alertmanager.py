"""Alertmanager's v2 API, which knows an alert by its labels and forgets one that is not repeated."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from sentinel.engine.alerts.alert import FLEET, Alert, Route, Severity
from sentinel.engine.alerts.pages import labels_for, routes_of
from sentinel.engine.alerts.timeline import strands
from sentinel.notify.endpoint import Endpoint
from sentinel.notify.outbox import Change, Notification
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
            states += self._stand_in(alert, notification.change)
            latest |= {frozenset(state[1].items()): state for state in states}
        self._post(list(latest.values()))

    def remind(self, alerts: Sequence[Alert]) -> None:
        states = [state for alert in alerts for state in _states(alert, alert.severity, routes_of(alert), True)]
        self._post(states + [state for alert in alerts for state in self._stand_in(alert)])

    def _stand_in(self, alert: Alert, change: Change | None = None) -> list[_State]:
        """A silence on a page must not cover the further trouble that it takes in, which then pages anew."""
        if alert.severity != "critical" or not (alert.grew_into or strands(alert) > 1):
            return []
        name, (first, *other_teams) = f"{alert.id}-grown", routes_of(alert)
        is_news = change in ("opened", "updated") if alert.grew_into else change == "updated" and not other_teams
        if not ((is_news and self._may_have(alert.id, active="false")) or self._may_have(name)):
            return []
        route = Route(FLEET, "fleet", (first.shared or {}) if alert.grew_into else alert.labels)
        return _states(alert, "critical", [route], change != "resolved", name)

    def _may_have(self, alert_id: str, **query: str) -> bool:
        """Whether it holds such a page. If it will not say, two pages are better than none."""
        matchers = [f'alert_id="{alert_id}"', 'severity="critical"']
        return self._endpoint.peek({"filter": matchers, **query}).strip() != b"[]"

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


def _states(alert: Alert, severity: Severity, routes: Sequence[Route], firing: bool, name: str = "") -> list[_State]:
    own = {"severity": severity, "alert_id": name or alert.id}
    return [
        (alert, {"alertname": f"Sentinel{route.kind.title()}", **labels_for(route), **own}, firing) for route in routes
    ]
