"""One fault may raise several kinds of alert on an entity. The first to page tells of it for the others."""

from typing import TYPE_CHECKING, Any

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
    if alert.kind == "silence":
        _pass_silence(store, alert, paging[0])
    return alert.kind != "exhaustion" or _pass_deadline(store, alert, paging[0])


def with_silence(store: "AlertStore", page: Alert) -> dict[str, Any]:
    """The changes by which a page says that its entity is dead by now, if it is."""
    silence = store.find(page.entity, "silence") if page.kind in TOLD_OF_BY["silence"] else None
    if not silence or silence.id not in store.urgent or silence.severity == "critical" or store.excuses.cover(silence):
        return {}
    return _with_news(store, page, "silence", silent_since=silence.onset)


def end_silence(store: "AlertStore", entity: str) -> None:
    for kind in TOLD_OF_BY["silence"]:
        if (page := store.find(entity, kind)) and page.silent_since is not None:
            store.revise(page, **_with_news(store, page, "silence", silent_since=None))


def _is_heard_of(store: "AlertStore", alert: Alert) -> bool:
    """An incident's page is not about a member that is only a warning. One that is excused may not be settled yet."""
    has_asked = alert.severity == "critical" or alert.id in store.urgent
    return has_asked and store.is_paging(alert) and not store.excuses.cover(alert)


def _pass_deadline(store: "AlertStore", exhaustion: Alert, page: Alert) -> bool:
    if page.severity != "critical" or exhaustion.paged_at is not None or not exhaustion.blame:
        return False
    store.revise(page, **_with_news(store, page, "exhaustion", runs_out=exhaustion.blame[0]))
    return True


def _pass_silence(store: "AlertStore", silence: Alert, heard_of: Alert) -> None:
    if heard_of.severity == "critical":
        store.revise(heard_of, **with_silence(store, heard_of))
    elif silence.severity != "critical":  # it is a step of the story, though no member
        store.grouping.note(store, replace(silence, incident=heard_of.incident))


def _with_news(store: "AlertStore", page: Alert, kind: Kind, **news: Any) -> dict[str, Any]:
    """Each kind of news has a route, so that it is passed on at once, and no receiver's silence covers it."""
    routes = routes_of(page)
    if all(route.kind != kind for route in routes):
        routes += (Route(page.entity, kind, page.labels, update=len(routes)),)
    return news | {"title": title_of(replace(page, **news), store.directory.zone), "routes": routes}
