"""The tracker's whole state as plain data, for checkpoints."""

from collections.abc import Mapping

import msgspec

from sentinel.common.records import Rows
from sentinel.visitors.settings import VisitorSettings
from sentinel.visitors.step import SITE_ARRAYS, VISITOR_ARRAYS
from sentinel.visitors.tracker import Tracker

DTYPES = VISITOR_ARRAYS | SITE_ARRAYS  # of the arrays that `restore` takes


class Ledger(msgspec.Struct):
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


def take_snapshot(tracker: Tracker) -> tuple[Ledger, dict[str, Rows]]:
    """Nothing is copied: both parts are good only until the tracker next changes."""
    visitors, sites = tracker.visitor_table, tracker.site_table
    ledger = Ledger(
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
    )
    return ledger, tracker.state._asdict()


def restore(ledger: Ledger, arrays: Mapping[str, Rows]) -> Tracker:
    """A tracker with the settings of the snapshot. It takes over the arrays, which must own their memory."""
    tracker = Tracker(ledger.settings)
    tracker.visitor_table.load(ledger.visitor_names, ledger.free_visitors, dict(arrays))
    tracker.site_table.load(ledger.site_names, ledger.free_sites, dict(arrays))
    tracker.site_rows = {name: row for row, name in enumerate(tracker.site_table.names) if name is not None}
    tracker.visitor_rows = {row: {} for row in tracker.site_rows.values()}
    owners = arrays["standings"]["site"].tolist()
    for row, (name, site) in enumerate(zip(tracker.visitor_table.names, owners, strict=True)):
        if name is not None:
            tracker.visitor_rows[site][name] = row
    tracker.number_names = ledger.number_names
    tracker.dropped, tracker.turn, tracker.listened = ledger.dropped, ledger.turn, ledger.listened
    tracker.forgotten, tracker.digests = ledger.forgotten, ledger.digests
    tracker.refused.update(ledger.refused)
    return tracker
