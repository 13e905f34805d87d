"""Tells a target that is down from one that was removed.

Prometheus marks a target's series stale in both cases. Only `up` differs: it is 0 for a scrape that fails, and stale
once the target has gone. Where `up` is not sent, the end of all of a job's series is taken for a failure.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.samples import Shape
from sentinel.common.units import MINUTE
from sentinel.ingest.assembly.columns import Columns, Integers

_MISSED_FOR = 20 * MINUTE  # long enough to page

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Ending(NamedTuple):
    """Series of one entity that have ended on purpose."""

    shapes: list[Shape]
    time: float
    has_left: bool  # so has every target of the entity
    was_down: bool  # the last scrape of the last to go had failed


def in_failed_scrapes(table: Columns, rows: Integers, columns: Integers, values: Floats) -> Flags:
    """Which of the samples. A row in which anything else has a value is no failed scrape."""
    is_up, has_failed = table.derived["is_up"][columns], np.zeros(rows[-1] + 1, bool)
    if (is_down := is_up & (values == 0)).any():
        has_failed[rows[is_down]] = True
        has_failed[rows[np.isfinite(values) & ~is_down & (is_up | ~table.derived["is_report"][columns])]] = False
    return has_failed.take(rows)


def find_lost(table: Columns) -> Flags:
    """The columns of each job whose series have all ended, on an entity that has no `up` to say why."""
    derived, has_ended = table.derived, table.records["has_ended"]
    if not has_ended.any():
        return np.zeros(len(table), bool)
    jobs, entities, is_scraped = derived["job"], derived["entity"], ~derived["is_report"] & (derived["job"] > 0)
    is_lost: Flags = is_scraped & ~_any_of(jobs, is_scraped & ~has_ended)[jobs]
    is_lost &= ~_any_of(entities, derived["is_up"])[entities]
    return is_lost


def find_vanished(table: Columns, now: float) -> Flags:
    """The `up` of each job that was lately dropped while it was down, on an entity whose other targets go on."""
    records, derived = table.records, table.derived
    vanished: Flags = records["has_ended"] & records["was_down"]
    if vanished.any():
        goes_on, jobs, entities = derived["is_up"] & ~records["has_ended"], derived["job"], derived["entity"]
        vanished &= _any_of(entities, goes_on)[entities] & ~_any_of(jobs, goes_on)[jobs]
        vanished &= now - records["heard"] < _MISSED_FOR
    return vanished


def endings_of(table: Columns, columns: Integers, times: Floats) -> list[Ending]:
    """For these stale markers, which are in the order of time."""
    records, owners, is_up = table.records, table.derived["entity"], table.derived["is_up"]
    has_left = _any_of(owners, is_up) & ~_any_of(owners, is_up & ~records["has_ended"])
    was_up = _any_of(owners, is_up & ~records["was_down"] & (records["latest"] >= _latest_of(table, is_up)[owners]))
    shapes, latest = defaultdict(list), {}
    for column, entity, time in zip(columns.tolist(), owners[columns].tolist(), times.tolist(), strict=True):
        shapes[entity].append(table.shapes[column])
        latest[entity] = time
    return [Ending(shapes[each], time, bool(has_left[each]), not was_up[each]) for each, time in latest.items()]


def _latest_of(table: Columns, chosen: Flags) -> Floats:
    """By entity."""
    latest = np.full(len(table.entities), -np.inf)
    np.maximum.at(latest, table.derived["entity"][chosen], table.records["latest"][chosen])
    return latest


def _any_of(owners: Integers, flags: Flags) -> Flags:
    """By owner."""
    return np.bincount(owners[flags], minlength=owners.max() + 1) > 0
