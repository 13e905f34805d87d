"""Alerts as receivers know them, by an id and labels that must not change while a page is out."""

import re

from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert, Route, Severity

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_]")
_TAKEN = re.compile(r"(?:alertname|alertstate|alert_id|page_id|entity|kind|severity|historical|partition)$|__|\d|$")


def as_told(alert: Alert) -> list[Alert]:
    """An incident that has grown from a page goes on under that page's name, and stays a warning under its own."""
    if alert.grew_into:
        return []
    if not alert.grew_from:
        return [alert]
    origin = alert.routes[0]
    own = replace(alert, severity="warning", incident=alert.grew_from, grew_from=None, routes=())
    named = replace(alert, id=alert.grew_from, entity=origin.entity, kind=origin.kind, labels=origin.labels)
    return [own, replace(named, grew_from=None, grew_into=alert.id, part_of=alert.id)]


def routes_of(alert: Alert) -> tuple[Route, ...]:
    return alert.routes or (Route(alert.entity, alert.kind, alert.labels),)


def ids_for(alert: Alert, route: Route, severity: Severity) -> dict[str, str]:
    """All routes of a page have its `page_id`, by which Alertmanager keeps them in one group."""
    own = f"{alert.id}-{route.update}" if route.update else alert.id
    return {"alert_id": own} | ({"page_id": alert.id} if severity == "critical" else {})


def labels_for(route: Route) -> dict[str, str]:
    """As Prometheus and Alertmanager can take them. A label from the wire never stands in for one of Sentinel's."""
    names = {_NOT_IN_A_NAME.sub("_", key): value for key, value in route.labels.items()}
    given = {f"exported_{name}" if _TAKEN.match(name) else name: value for name, value in names.items()}
    return {"entity": route.entity, "kind": route.kind, **given}
