"""A file of one table of metrics, or of several, as batches."""

from collections.abc import Iterator
from zoneinfo import ZoneInfo

from sentinel.common.errors import UserError
from sentinel.ingest.tables.grid import Grid
from sentinel.ingest.tables.indexed_batch import IndexedBatch
from sentinel.ingest.tables.json_records import holds_json
from sentinel.ingest.tables.json_tables import json_grids
from sentinel.ingest.tables.metric_table import MetricTable, NoNumbersError
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.pivot import Pivot
from sentinel.ingest.tables.sections import section_grids
from sentinel.ingest.tables.side_by_side import side_by_side
from sentinel.ingest.tables.source import Source, refuse
from sentinel.ingest.tables.table import Table, whole_file_grid
from sentinel.ingest.tables.time_column import NoTimesError


def table_batches(
    source: Source, options: ReadOptions, zone: ZoneInfo, entity: str, arrived: float
) -> Iterator[IndexedBatch]:
    """`entity` owns the series, unless the file says whose they are."""
    tables: list[MetricTable] = []
    errors: list[UserError] = []
    for grid in _grids(source, options):
        try:
            tables.append(MetricTable(Table(source, options, grid), zone, entity))
        except (NoNumbersError, NoTimesError) as error:
            errors.append(error)
    if not tables:
        raise errors[-1]
    for untimed in (error for error in errors if isinstance(error, NoTimesError)):
        source.on_fault(f"a table in {untimed}")
    if len(tables) == 1:
        yield from tables[0].batches(arrived)
        return
    with Pivot() as pivot:
        rows = 0
        for at, table in enumerate(tables):
            table.add_to(pivot, rows)
            rows += table.rows
            _check_apart(table, tables[:at], source.label)
        yield from pivot.batches(arrived)


def _grids(source: Source, options: ReadOptions) -> list[Grid]:
    if holds_json(source.head):
        return json_grids(source, options.entity_column)
    whole = whole_file_grid(source, options)
    grids = section_grids(source, options, whole.separator) or [whole]
    return [part for grid in grids for part in side_by_side(grid)]


def _check_apart(table: MetricTable, earlier: list[MetricTable], label: str) -> None:
    for other in earlier:
        overlap = max(table.span[0], other.span[0]) < min(table.span[1], other.span[1])
        if overlap and (shared := table.series.keys() & other.series.keys()):
            name = table.series[min(shared)]
            refuse(
                f"{label} has two tables with a series {name!r:.80} at the same times; rename one, or split the file"
            )
