"""Tells what each column of a table of metrics is for."""

import re
from dataclasses import dataclass

from sentinel.ingest.decode.left_out import SeriesPatterns
from sentinel.ingest.formats.identifiers import role_of, tells_devices_apart
from sentinel.ingest.tables.column_names import METRIC, VALUE, entity_column, named
from sentinel.ingest.tables.key_columns import item_columns, telling_columns
from sentinel.ingest.tables.table import Table
from sentinel.ingest.tables.time_column import TimeColumn

_ROW_NUMBER = re.compile(r"column1|#|index|record|row|no\.?|nr\.?", re.IGNORECASE)
_PART_OF_THE_TIME = re.compile(r"(timestamp\.)?(ns|nanos|interval)")


@dataclass(frozen=True)
class Roles:
    entity: str | None
    metric: str | None
    tags: tuple[str, ...]  # further columns without which rows of one time could not be told apart
    values: tuple[str, ...]
    identifiers: tuple[str, ...]  # columns of numbers that are left out for their names

    @property
    def keys(self) -> list[str]:
        return [name for name in (self.entity, self.metric, *self.tags) if name]


def find_roles(table: Table, time: TimeColumn) -> Roles:
    grid, wanted = table.grid, table.options.entity_column
    entity = table.column(wanted) if wanted else None
    asked = [name for name in table.options.series_columns if name in table.names and name not in time.names]
    names = [name for name in table.names if name not in asked]
    names = [name for name in names if name in grid.labels or not _is_bookkeeping(table, time, name)]
    beside = set(names)
    words = [name for name in names if name in grid.labels or not table.holds_numbers(name) or role_of(name, beside)]
    entity = entity or entity_column([name for name in words if table.first.sample(name)]) or named(names, ("entity",))
    words = [name for name in words if name != entity]
    beside.difference_update(words, [entity])
    numbers = [name for name in names if name in beside]
    value = named(numbers, VALUE) or (numbers[0] if len(numbers) == 1 else None)
    metric = named(words, METRIC if named(numbers, VALUE) else METRIC[:3]) if value else None
    metric = metric if metric and metric not in grid.labels else grid.metric
    if not table.has_header and value and len(words) == 2 and not entity:
        entity, metric = words
    known = [name for name in (entity, metric) if name]
    tags = [name for name in grid.labels if name not in known]
    others = [name for name in words + numbers if name not in (metric, value) and name not in tags]
    tags += item_columns(table, time, known + tags, others, numbers)
    tags += telling_columns(table, time, known + tags, [name for name in others if name not in tags], value)
    if tags and not entity and not (metric and named(tags[:1], METRIC) and tags[0] not in grid.labels):
        entity = tags.pop(0)
    entity = entity or next((name for name in words if name not in tags and _is_sender(table, name)), None)
    numbers = [name for name in numbers if name != entity and name not in tags]
    if tags and not metric and len(numbers) == 1 and (not table.has_header or named(numbers, VALUE)):
        metric = tags.pop(0)
    if metric:
        numbers = _filled(table, numbers) or numbers
    unused = [name for name in words if name not in (entity, metric, *tags) and table.first.sample(name)]
    identifiers, patterns = list(filter(table.holds_numbers, unused)), SeriesPatterns(table.options.keep_series)
    kept = [name for name in identifiers if name in patterns]
    left_out = tuple(name for name in identifiers if name not in patterns)
    return Roles(entity, metric, tuple(tags), (*numbers, *asked, *kept), left_out)


def _is_bookkeeping(table: Table, time: TimeColumn, name: str) -> bool:
    """The time in any form, and the numbers of rows and tables."""
    if name in time.names or _is_row_number(table, name) or time.is_repeated_in(name):
        return True
    if name == "table":  # InfluxDB's export numbers its series
        return "result" in table.names or "_field" in table.names
    return bool(_PART_OF_THE_TIME.fullmatch(name)) and time.names[0].startswith(("clock", "timestamp"))


def _is_sender(table: Table, name: str) -> bool:
    """One device's id in every row. A bare number, or a bare `id`, may well be the same in the next device's file."""
    ids = set(table.first.sample(name))
    return tells_devices_apart(name) and len(name) > 3 and len(ids) == 1 and not table.holds_numbers(name)


def _filled(table: Table, names: list[str]) -> list[str]:
    """An empty column beside a long table's values would have a place in the name of every series."""
    empty = {name for name in names if not table.first.sample(name)}
    for chunk in table.preview() if empty else ():
        empty = {name for name in empty if chunk.columns[name].null_count == len(chunk)}
    return [name for name in names if name not in empty]


def _is_row_number(table: Table, name: str) -> bool:
    """The nameless first column that pandas and R write, or a logger's count of its records."""
    if not table.has_header or not _ROW_NUMBER.fullmatch(name) or not table.holds_numbers(name):
        return False
    cells = table.first.text(name)[:100].to_pylist()
    return all(cell.isdigit() for cell in cells) and len(set(cells)) == len(cells)
