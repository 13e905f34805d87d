"""One fault may raise several kinds of alert on an entity. The first to page tells of it for the others."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert, Kind, Route
from sentinel.engine.alerts.pages import routes_of
from sentinel.engine.alerts.wording import title_of

if TYPE_CHECKING:
    from sentinel.engine.alerts.store import AlertStore

# In the order in which they are settled, so that the more telling comes first.
TOLD_OF_BY: dict[Kind, tuple[Kind, ...]] = {
    "exhaustion": ("anomaly",),
    "anomaly": ("model", "exhaustion"),
    "model": ("anomaly",),
    "peer": ("anomaly", "model", "exhaustion"),
    "silence": ("anomaly", "model", "peer"),
}


def leave_to_another(store: "AlertStore", alert: Alert) -> bool:
    """For one that asks for a page. True if another page of its entity tells of all its urgent series."""
    others = (store.find(alert.entity, kind) for kind in TOLD_OF_BY.get(alert.kind, ()))
    paging = [one for one in others if one and _is_heard_of(store, one) and one.historical <= alert.historical]
    blamed = {one.series for other in paging for one in other.blame}
    asking = [one for one in alert.blame if one.urgent] or alert.blame[:1]
    if not paging or any(one.series not in blamed for one in asking):
        return False
    return alert.kind != "exhaustion" or _pass_deadline(store, alert, paging[0])


def _is_heard_of(store: "AlertStore", alert: Alert) -> bool:
    """An incident's page is not about a member that is only a warning. One that is excused may not be settled yet."""
    has_asked = alert.severity == "critical" or alert.id in store.urgent
    return has_asked and store.is_paging(alert) and not store.excuses.cover(alert)


def _pass_deadline(store: "AlertStore", exhaustion: Alert, page: Alert) -> bool:
    """When it will run out is news, so the page says so at once, and in a way that no silence on it covers."""
    if page.severity != "critical" or exhaustion.paged_at is not None or not exhaustion.blame:
        return False
    routes = page.routes or (*routes_of(page), Route(page.entity, "exhaustion", page.labels, update=1))
    told = replace(page, runs_out=exhaustion.blame[0])
    store.revise(page, runs_out=told.runs_out, title=title_of(told, store.directory.zone), routes=routes)
    return True
