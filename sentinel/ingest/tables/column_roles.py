"""Tells what each column of a table of metrics is for."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sentinel.ingest.tables.table import Table
from sentinel.ingest.tables.time_column import TimeColumn, repeats_the_time

# Where a table has several, the earlier name wins.
_ENTITY = ("entity", "host", "hostname", "instance", "server", "machine", "node", "device")
_METRIC = ("metric", "metricname", "series", "field", "variable", "measurement", "name", "key")
_VALUE = ("value", "metricvalue", "val", "reading")
_SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Roles:
    entity: str | None
    metric: str | None
    tags: tuple[str, ...]  # further columns without which rows of one time could not be told apart
    values: tuple[str, ...]

    @property
    def keys(self) -> list[str]:
        return [name for name in (self.entity, self.metric, *self.tags) if name]


def find_roles(table: Table, time: TimeColumn) -> Roles:
    names = [name for name in table.names if name not in time.names and not _is_row_number(table, name)]
    names = [name for name in names if not repeats_the_time(table, name)]
    words = [name for name in names if not table.holds_numbers(name)]
    wanted = table.options.entity_column
    entity = table.column(wanted) if wanted else entity_column(words) or _named(names, ("entity",))
    words = [name for name in words if name != entity]
    numbers = [name for name in names if name != entity and name not in words]
    value = _named(numbers, _VALUE) or (numbers[0] if len(numbers) == 1 else None)
    metric = _named(words, _METRIC if _named(numbers, _VALUE) else _METRIC[:3]) if value else None
    if not table.has_header and value and len(words) == 2 and not entity:
        entity, metric = words
    known = [name for name in (entity, metric) if name]
    tags = _telling_columns(table, time, known, [name for name in words + numbers if name not in (metric, value)])
    if tags and not entity and not (metric and _named(tags[:1], _METRIC)):
        entity = tags.pop(0)
    numbers = [name for name in numbers if name != entity and name not in tags]
    if tags and not metric and len(numbers) == 1 and (not table.has_header or _named(numbers, _VALUE)):
        metric = tags.pop(0)
    if metric and _named(numbers, ("table",)):  # InfluxDB's export numbers its series
        numbers = [name for name in numbers if name != "table"]
    return Roles(entity, metric, tuple(tags), tuple(numbers))


def entity_column(names: list[str]) -> str | None:
    return _named(names, _ENTITY) or _named(names, tuple(name + end for name in _ENTITY for end in ("id", "name")))


def _named(names: list[str], meanings: tuple[str, ...]) -> str | None:
    normalised = {re.sub(r"^(tags|labels)\.|[\W_]", "", name.lower()): name for name in reversed(names)}
    return next((normalised[meaning] for meaning in meanings if meaning in normalised), None)


def _is_row_number(table: Table, name: str) -> bool:
    """The nameless first column that pandas and R write."""
    if not table.has_header or name != "column1" or not table.holds_numbers(name):
        return False
    cells = table.first.text(name)[:100].to_pylist()
    return all(cell.isdigit() for cell in cells) and len(set(cells)) == len(cells)


def _telling_columns(table: Table, time: TimeColumn, known: list[str], candidates: list[str]) -> list[str]:
    """The columns that, with the known ones, tell apart the rows that share a time. Often there are none."""
    has_words = not all(map(table.holds_numbers, candidates))
    sample = _rows_of_some_times(table, time, known + candidates[:50], whole_file=has_words)
    keys, distinct = ["", *known], _distinct(sample, ["", *known])
    if distinct > 0.75 * len(sample):
        return []
    times = _distinct(sample, [""])
    for name in candidates[:50]:
        finer = _distinct(sample, [*keys, name])
        # A label, unlike a reading or a remark, has few values that come back time after time.
        per_time = _distinct(sample, [name]) * times / finer
        is_label = times > 2 and per_time <= 1.2 if table.holds_numbers(name) else per_time <= max(2, times / 3)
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
