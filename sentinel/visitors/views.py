"""Read-only views of the tracker, as plain data for a table, an API and metrics."""

from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.common.networks import Networks, packed_address
from sentinel.common.records import Rows
from sentinel.common.requests import Mark
from sentinel.visitors import explain, verdict
from sentinel.visitors.activity import Window
from sentinel.visitors.arrays import SUSPICIOUS, State
from sentinel.visitors.clustering import MAX_CLUSTERS
from sentinel.visitors.tracker import Tracker

_EXEMPT = Mark.ALLOWED | Mark.PROXY
_AT_A_TIME = 10_000
_STANDS_OUT = 3  # times the requests of the median member of its group
_PRIVATE = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
    *("192.168.0.0/16", "224.0.0.0/3", "::/127", "fc00::/7", "fe80::/9", "ff00::/8"),
)


class Visitor(msgspec.Struct, frozen=True, gc=False):
    site: str
    visitor: str
    score: float | None  # its highest; None until it can be judged
    flagged: bool  # at any time
    active: bool  # flagged in the last hour
    reason: str
    reason_time: float | None  # when the score was highest
    kind: str
    crawler: str  # what its user agent declares, which anyone can forge
    exempt: bool  # allow-listed, known, or a configured proxy; then it has no score
    requests: int
    first: float
    last: float
    known: bool
    group: int | None


class Site(msgspec.Struct, frozen=True):
    site: str
    learning: bool
    requests: int  # ever
    late_requests: int  # judged, but too late for the site's rates
    flags: int  # ever
    visitors: int  # remembered
    judged: int
    flagged: int
    active: int
    groups: int  # that were active in the last hour
    kinds: dict[str, int]  # how many unflagged visitors are of each, the largest first
    proxy_hint: str | None  # names an address, so it is not for a label


def sites(tracker: Tracker) -> list[Site]:
    state, size = tracker.state, len(tracker.site_table.names)
    judged = np.flatnonzero(_is_judged(state.statuses))
    site_of, is_flagged = state.statuses["site"][judged].astype(np.intp), state.statuses["peak"][judged] > 1
    flagged = state.statuses[judged[is_flagged]]
    cells = (site_of * MAX_CLUSTERS + state.statuses["kind"][judged])[~is_flagged]
    members = np.bincount(cells, minlength=size * MAX_CLUSTERS).reshape(size, MAX_CLUSTERS)
    flagged_counts = np.bincount(flagged["site"], minlength=size)
    active_counts = np.bincount(flagged["site"][_is_active(state, flagged)], minlength=size)
    recent = state.rates["clock"] + state.rates["idle"] - verdict.FLAG_LASTS
    group_counts = (state.ways["is_found"] & (state.ways["end"] > recent[:, None])).sum(axis=1)
    found = []
    for name, row in sorted(tracker.site_rows.items()):
        site, kinds = state.sites[row], Counter[str]()
        for kind, count in zip(_cluster_names(tracker, row), members[row].tolist(), strict=True):
            kinds[kind] += count  # two that their names cannot tell apart are shown as one
        found.append(
            Site(
                site=name,
                learning=not site["ready"],
                requests=int(site["requests"]),
                late_requests=int(site["late"]),
                flags=int(site["flags"]),
                visitors=len(tracker.visitor_rows[row]),
                judged=int(members[row].sum() + flagged_counts[row]),
                flagged=int(flagged_counts[row]),
                active=int(active_counts[row]),
                groups=int(group_counts[row]),
                kinds=dict((+kinds).most_common()),
                proxy_hint=_proxy_hint(tracker, row),
            )
        )
    return found


def ranked(tracker: Tracker, site: str | None = None, limit: int = 100) -> list[Visitor]:
    """The judged visitors with the highest scores, of one site or of all. A group stands for its members."""
    state, statuses = tracker.state, tracker.state.statuses
    rows = _of_site(tracker, np.flatnonzero(_is_judged(statuses)), site)
    for owner, place in np.argwhere(state.ways["is_found"]).tolist():
        is_member = (statuses["group"] == state.ways["group"][owner, place]) & (statuses["site"] == owner)
        if is_member.any():
            requests = state.activity["requests"]
            rows = rows[~is_member[rows] | (requests[rows] > _STANDS_OUT * np.median(requests[is_member]))]
    peaks = statuses["peak"][rows]
    if 0 < limit < len(rows):
        rows = rows[peaks >= np.partition(peaks, -limit)[-limit]]
    return describe(tracker, _by_rank(statuses, rows)[: max(limit, 0)])


def known(tracker: Tracker, site: str | None = None, limit: int = 100) -> list[Visitor]:
    return describe(tracker, _of_site(tracker, np.flatnonzero(tracker.state.statuses["is_known"]), site)[:limit])


def everyone(tracker: Tracker) -> Iterator[Visitor]:
    """By rank, and then those who have no score."""
    statuses = tracker.state.statuses
    rows = _by_rank(statuses, np.flatnonzero(statuses["turn"]))
    for start in range(0, len(rows), _AT_A_TIME):
        yield from describe(tracker, rows[start : start + _AT_A_TIME])


def find(tracker: Tracker, site: str, visitor: str) -> Visitor | None:
    row = tracker.row_of(site, visitor)
    return None if row is None else describe(tracker, np.array([row]))[0]


def block_list(tracker: Tracker, now: float, site: str | None = None) -> list[str]:
    """Public addresses that were far beyond unusual within `block_seconds`. Empty unless the settings ask for it."""
    settings, statuses = tracker.settings, tracker.state.statuses
    if not settings.block_list:
        return []
    rows = np.flatnonzero(statuses["blocked_at"] > max(now - settings.block_seconds, 0))
    rows = _of_site(tracker, rows[statuses["marks"][rows] & (_EXEMPT | Mark.NAMED) == 0], site)
    rows = rows[_is_judged(statuses[rows])]
    spared = Networks(_PRIVATE + settings.proxies + settings.allow_networks)
    names = {tracker.visitor_table.name(row) for row in rows.tolist()}
    return sorted(name for name in names if (address := packed_address(name)) and address not in spared)


def describe(tracker: Tracker, rows: NDArray[np.intp]) -> list[Visitor]:
    state = tracker.state
    statuses, activity = state.statuses[rows], state.activity
    kinds = {site: _cluster_names(tracker, site) for site in np.unique(statuses["site"]).tolist()}
    groups = {(site, int(state.ways["group"][site, at])) for site, at in np.argwhere(state.ways["is_found"]).tolist()}
    columns = (
        rows,
        _is_judged(statuses),
        *(statuses[part] for part in ("site", "peak", "kind", "group")),
        _is_active(state, statuses),
        state.reasons["time"][rows],
        state.reasons["crawler"][rows],
        is_exempt(statuses),
        activity["requests"][rows] + activity["exempt_requests"][rows],
        activity["first"][rows],
        activity["last"][rows],
        statuses["is_known"],
    )
    found = []
    for row, judged, site, peak, kind, group, active, time, crawler, exempt, requests, first, last, is_known in zip(
        *map(np.ndarray.tolist, columns), strict=True
    ):
        explained = judged and peak >= SUSPICIOUS
        found.append(
            Visitor(
                tracker.site_table.name(site),
                tracker.visitor_table.name(row),
                round(peak, 6) if judged else None,
                judged and peak > 1,
                judged and active,
                _reason(tracker, state, row, site) if explained else "",
                time if explained else None,
                kinds[site][kind] if judged and peak <= 1 else "",
                crawler.decode(),
                exempt,
                requests,
                first,
                last,
                is_known,
                group if (site, group) in groups and not exempt else None,
            )
        )
    return found


def is_exempt(statuses: Rows) -> NDArray[np.bool_]:
    exempt: NDArray[np.bool_] = statuses["is_allowed"] | statuses["is_known"]
    return exempt


def _is_judged(statuses: Rows) -> NDArray[np.bool_]:
    judged: NDArray[np.bool_] = statuses["judged"] & ~is_exempt(statuses)
    return judged


def _reason(tracker: Tracker, state: State, row: int, site: int) -> str:
    told = explain.reason(state.reasons[row], state.told[row], tracker.number_names[site], state.panels["units"][site])
    return told or tracker.old_reasons.get(row, "a little unlike the others")


def _of_site(tracker: Tracker, rows: NDArray[np.intp], site: str | None) -> NDArray[np.intp]:
    return rows if site is None else rows[tracker.state.statuses["site"][rows] == tracker.site_rows.get(site, -1)]


def _by_rank(statuses: Rows, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    return rows[np.lexsort((statuses["turn"][rows], -statuses["peak"][rows], ~_is_judged(statuses)[rows]))]


def _is_active(state: State, statuses: Rows) -> NDArray[np.bool_]:
    active: NDArray[np.bool_] = (
        statuses["flagged_until"] > (state.rates["clock"] + state.rates["idle"])[statuses["site"]]
    )
    return active


def _cluster_names(tracker: Tracker, site: int) -> list[str]:
    state, number_names = tracker.state, tracker.number_names[site]
    return [
        explain.cluster_name(state.clusters[site], kind, state.norms[site], number_names) if size else "others"
        for kind, size in enumerate(state.clusters["sizes"][site].tolist())
    ]


def _proxy_hint(tracker: Tracker, row: int) -> str | None:
    state = tracker.state
    site, busiest = state.sites[row], int(state.sites["busiest"][row])
    status, activity = state.statuses[busiest], state.activity[busiest]
    if status["site"] != row or status["marks"] & Mark.EVENT or status["is_known"]:
        return None
    share = verdict.share_of_traffic(site, state.rates[row], activity)
    if share > verdict.MOST and verdict.could_be_a_crowd(state.norms[row], state.tallies[busiest, Window.WEEK]):
        return explain.proxy_hint(tracker.visitor_table.name(busiest), min(share, 1))
    return None
