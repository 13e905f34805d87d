"""Views of what stands behind a finding: a visitor's evidence, and the members of a group."""

from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np

from sentinel.visitors import explain
from sentinel.visitors.evidence import most_common
from sentinel.visitors.tracker import Tracker
from sentinel.visitors.views import is_exempt

_LISTED = 10  # paths, statuses or agents

Counts = list[tuple[str, int]]


class VisitorEvidence(msgspec.Struct, frozen=True):
    since: float
    requests: int  # since then
    start: float  # of the timeline
    step: int  # seconds
    timeline: list[int]
    paths: Counts
    statuses: Counts
    agents: Counts


class Group(msgspec.Struct, frozen=True):
    site: str
    group: int
    reason: str
    addresses: int
    requests: int
    first: float
    last: float
    paths: Counts  # of the members that have evidence
    members: list[str]  # those that are remembered, up to a limit


def evidence_of(tracker: Tracker, site: str, visitor: str) -> VisitorEvidence | None:
    row = tracker.row_of(site, visitor)
    if row is None or not (trail := tracker.evidence.trails.get(row)):
        return None
    steps = range(min(trail.timeline), max(trail.timeline) + 1)
    return VisitorEvidence(
        trail.since,
        trail.requests,
        steps[0] * trail.step,
        trail.step,
        [trail.timeline.get(step, 0) for step in steps],
        _paths([trail.paths]),
        [(str(status), count) for status, count in most_common(trail.statuses, _LISTED) if status],
        [(agent, count) for agent, count in most_common(trail.agents, _LISTED) if agent],
    )


def groups(tracker: Tracker, site: str | None = None, limit: int = 1000) -> list[Group]:
    """The latest first, each with up to `limit` members."""
    state, trails, found = tracker.state, tracker.evidence.trails, []
    for owner, place in np.argwhere(state.ways["is_found"]).tolist():
        name, group = tracker.site_table.name(owner), state.ways[owner, place]
        if site not in (None, name):
            continue
        rows = np.flatnonzero((state.statuses["group"] == group["group"]) & (state.statuses["site"] == owner))
        members = rows[~is_exempt(state.statuses[rows])].tolist()
        if members:
            figures = (group[part].item() for part in ("addresses", "requests", "start", "end"))
            addresses, requests, first, last = figures
            paths = _paths(trails[row].paths for row in trails.keys() & members)
            names = [tracker.visitor_table.name(row) for row in members[:limit]]
            reason = explain.group_reason(group)
            found.append(Group(name, int(group["group"]), reason, addresses, requests, first, last, paths, names))
    return sorted(found, key=lambda group: -group.last)


def _paths(all_counts: Iterable[dict[bytes, int]]) -> Counts:
    total = Counter[bytes]()
    for counts in all_counts:
        total.update(counts)
    ordered = most_common(dict(sorted(total.items())), _LISTED)
    return [(path.decode(errors="replace"), count) for path, count in ordered if path]
