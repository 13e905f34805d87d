"""The tracker's whole state as structs and arrays, for checkpoints."""

from collections.abc import Mapping

import msgspec

from sentinel.common.records import Rows
from sentinel.visitors.arrays import SITE_ARRAYS, VISITOR_ARRAYS
from sentinel.visitors.evidence import Evidence
from sentinel.visitors.settings import VisitorSettings
from sentinel.visitors.tracker import Tracker

DTYPES = VISITOR_ARRAYS | SITE_ARRAYS


class TrackerSnapshot(msgspec.Struct):
    """All that is not in an array."""

    settings: VisitorSettings  # without the hash key
    visitor_names: list[str | None]
    site_names: list[str | None]
    free_visitors: list[int]
    free_sites: list[int]
    number_names: dict[int, list[str]]
    refused: dict[str, int]
    dropped: int
    turn: int
    listened: float
    forgotten: int
    digests: bytearray
    evidence: Evidence = msgspec.field(default_factory=Evidence)
    old_reasons: dict[int, str] = {}


def take_snapshot(tracker: Tracker) -> tuple[TrackerSnapshot, dict[str, Rows]]:
    """Nothing is copied: both parts are good only until the tracker next changes."""
    visitors, sites = tracker.visitor_table, tracker.site_table
    snapshot = TrackerSnapshot(
        tracker.settings,
        visitors.names,
        sites.names,
        visitors.free,
        sites.free,
        tracker.number_names,
        dict(tracker.refused),
        tracker.dropped,
        tracker.turn,
        tracker.listened,
        tracker.forgotten,
        tracker.digests,
        tracker.evidence,
        tracker.old_reasons,
    )
    return snapshot, {
        part: rows[: len(table.names)] for table in (visitors, sites) for part, rows in table.arrays.items()
    }


def restore(snapshot: TrackerSnapshot, arrays: Mapping[str, Rows]) -> Tracker:
    """A tracker with the settings of the snapshot. It takes over the arrays, which must own their memory."""
    tracker = Tracker(snapshot.settings)
    tracker.visitor_table.load(snapshot.visitor_names, snapshot.free_visitors, dict(arrays))
    tracker.site_table.load(snapshot.site_names, snapshot.free_sites, dict(arrays))
    tracker.site_rows = {name: row for row, name in enumerate(tracker.site_table.names) if name is not None}
    tracker.visitor_rows = {row: {} for row in tracker.site_rows.values()}
    owners = arrays["statuses"]["site"].tolist()
    for row, (name, site) in enumerate(zip(tracker.visitor_table.names, owners, strict=True)):
        if name is not None:
            tracker.visitor_rows[site][name] = row
    tracker.number_names = snapshot.number_names
    tracker.dropped, tracker.turn, tracker.listened = snapshot.dropped, snapshot.turn, snapshot.listened
    tracker.forgotten, tracker.digests = snapshot.forgotten, snapshot.digests
    tracker.evidence, tracker.old_reasons = snapshot.evidence, snapshot.old_reasons
    tracker.refused.update(snapshot.refused)
    return tracker
