"""Finds the columns that tell one item's rows from another's, so that two devices never share a series."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sentinel.ingest.decode.device_topics import names_a_quantity
from sentinel.ingest.formats.identifiers import role_of
from sentinel.ingest.tables.column_names import names_an_item
from sentinel.ingest.tables.numbers import NumberColumn
from sentinel.ingest.tables.table import Table
from sentinel.ingest.tables.time_column import TimeColumn

_SAMPLE_ROWS = 100_000
_MOST_ITEMS = 500_000


def item_columns(
    table: Table, time: TimeColumn, known: list[str], candidates: list[str], numbers: list[str]
) -> list[str]:
    """Those that do so even if no two rows share a time: by their names, or because their values take turns."""
    readings = set(numbers)
    words = [name for name in candidates if name not in readings][:50]
    found = _dividing(table, known, [name for name in words if names_an_item(name)])
    named = [name for name in candidates if name in readings and names_an_item(name)][:10]
    unfamiliar = [name for name in candidates[:10] if name in readings and name not in named]
    for name in words + named + [name for name in unfamiliar if all(map(str.isdigit, table.first.sample(name)))]:
        others = [other for other in numbers[:10] if other != name]
        if name not in found and _takes_turns(table, time, known + found, name, others, name in unfamiliar):
            found.append(name)
    return found


def _dividing(table: Table, known: list[str], names: list[str]) -> list[str]:
    """The columns whose values come back, unlike a row's own number, and differ where the known ones agree."""
    first = table.first
    names = [name for name in names if len(first) < _SAMPLE_ROWS / 10 or not _counts_rows(first.text(name))]
    if not names:
        return []
    keys, seen, rows = known + names, None, 0
    for chunk in table.preview():  # the second device may come last
        texts = pa.table({name: chunk.text(name) for name in keys})
        seen = (pa.concat_tables([seen, texts]) if seen else texts).group_by(keys, use_threads=False).aggregate([])
        rows += len(chunk)
        if len(seen) > _MOST_ITEMS:
            break
    assert seen is not None
    found: list[str] = []
    for name in sorted(names, key=table.holds_numbers):  # a name reads better than a number
        filled = seen.filter(pc.not_equal(seen[name], ""))
        coarse = _distinct(filled, known + found) if known or found else 1
        if coarse < _distinct(filled, [*known, *found, name]) < 0.8 * rows:
            found.append(name)
    return found


def _counts_rows(cells: pa.Array) -> bool:
    return len(cells.unique()) == len(cells)


def _takes_turns(
    table: Table, time: TimeColumn, known: list[str], name: str, numbers: list[str], may_measure: bool
) -> bool:
    """Whether a column's values alternate over time, each at a steady pace or with readings of its own.

    A state or a cycle does so too, so a column that `may_measure` must show more: that the rows keep no pace without
    it, that the file is sorted by it, or that its values are as odd as serial numbers.
    """
    first = table.first
    if len(set(first.sample(name))) < 2 or 2 * len(first.text(name).unique()) > len(first):
        return False
    times = time.read(first, report=False)[0]
    coarse, fine = first.kinds(known), first.kinds([*known, name])
    (before, after), (own_before, own_after) = _successions(times, coarse), _successions(times, fine)
    turns = fine[before] != fine[after]
    if len(own_before) < 4 or np.mean(turns) < 0.2:
        return False
    steps, mixed_steps = times[own_after] - times[own_before], times[after] - times[before]
    if np.median(steps) > 1.4 * np.mean(mixed_steps.clip(max=steps.max())) and _are_steady(steps):
        is_sorted_by_it = np.mean((fine[1:] != fine[:-1]) & (coarse[1:] == coarse[:-1])) < np.mean(turns) / 4
        if not may_measure or is_sorted_by_it or not _are_steady(mixed_steps):
            return True
    if may_measure and (names_a_quantity(name) or not all(map(_is_like_a_serial, first.sample(name)))):
        return False
    for column in numbers:
        values, _ = NumberColumn(table.decimal).read(first.columns[column])
        own, mixed = (abs(values[b] - values[a]) for a, b in ((own_before, own_after), (before, after)))
        if 0 < 5 * np.nansum(own) / len(own) < np.nansum(mixed) / len(mixed):  # a reading, not the label as a number
            return True
    return False


def _is_like_a_serial(digits: str) -> bool:
    """Unlike a setting or a size, which is round."""
    return 4 < len(digits) < 30 and digits.isdecimal() and int(digits) % 100 > 0 and int(digits) % 256 > 0


def _are_steady(steps: NDArray[np.float64]) -> bool:
    usual = np.median(steps)
    return bool(np.mean(abs(steps - usual) <= usual / 10) >= 0.8)


def _successions(times: NDArray[np.float64], kinds: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pairs of rows of one kind that follow each other in time."""
    order = np.lexsort((times, kinds))
    order = order[~np.isnan(times[order])]
    same = np.diff(kinds[order]) == 0
    return order[:-1][same], order[1:][same]


def telling_columns(
    table: Table, time: TimeColumn, known: list[str], candidates: list[str], value: str | None
) -> list[str]:
    """The columns that, with the known ones, tell apart the rows that share a time. Often there are none."""
    has_words = not all(map(table.holds_numbers, candidates))
    section = table.grid.section
    candidates = sorted(candidates[:50], key=lambda name: name == section)  # a title counts where no column will do
    read = [*known, *candidates, value] if value else known + candidates
    sample = _rows_of_some_times(table, time, read, whole_file=has_words)
    if section in candidates:  # exports that overlap were joined
        content = [name for name in sample.column_names if name != section]
        sample = sample.group_by(content, use_threads=False).aggregate([(section, "first")])
        sample = sample.rename_columns({f"{section}_first": section})
    keys, distinct = ["", *known], _distinct(sample, ["", *known])
    if distinct > 0.75 * len(sample):
        return []
    times = _distinct(sample, [""])
    for name in candidates:
        finer = _distinct(sample, [*keys, name])
        # A label, unlike a reading or a remark, has few values that come back time after time.
        per_time = _distinct(sample, [name]) * times / finer
        may_measure = table.holds_numbers(name) and not (role_of(name) or names_an_item(name))
        is_label = times > 2 and per_time <= 1.2 if may_measure else per_time <= max(2, times / 3)
        if is_label and finer > 1.02 * distinct:
            keys, distinct = [*keys, name], finer
    return keys[1 + len(known) :] if distinct > 0.9 * len(sample) else []


def _rows_of_some_times(table: Table, time: TimeColumn, names: list[str], whole_file: bool) -> pa.Table:
    """They are sought in the whole file, since it may hold one host after another. The times go by the name ""."""
    times = time.text(table.first).unique()
    some = times.take(np.arange(0, len(times), len(times) // 200 + 1))
    parts, rows = [], 0
    for chunk in table.preview() if whole_file else [table.first]:
        texts = pa.table({"": time.text(chunk)} | {name: chunk.text(name) for name in names})
        parts.append(texts.filter(pc.is_in(texts[""], some)))
        if (rows := rows + len(parts[-1])) > _SAMPLE_ROWS:
            break
    return pa.concat_tables(parts)


def _distinct(sample: pa.Table, names: list[str]) -> int:
    return len(set(zip(*(sample[name].to_pylist() for name in names), strict=True)))
