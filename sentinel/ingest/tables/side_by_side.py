"""Tables that stand beside each other, as in `time,cpu,time,memory`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

from sentinel.ingest.tables.column_names import TIME_NAME
from sentinel.ingest.tables.delimited import without_blank_rows
from sentinel.ingest.tables.grid import Cells, Grid
from sentinel.ingest.tables.source import OnFault


def side_by_side(grid: Grid) -> list[Grid]:
    """The grid, cut before each further column of its first column's name, if that holds other times."""
    if not TIME_NAME.fullmatch(first := grid.names[0]):
        return [grid]
    again = re.compile(rf"{re.escape(first)}( \(\d+\)|\.\d+)?")
    starts = [at for at, name in enumerate(grid.names) if again.fullmatch(name)]
    bounds = list(pairwise([*starts, len(grid.names)]))
    cells = len(starts) > 1 and all(end - start > 1 for start, end in bounds) and next(grid.read(lambda _: None), None)
    if not cells or all(cells.columns[at].equals(cells.columns[0]) for at in starts):
        return [grid]
    return [
        replace(grid, names=(first, *grid.names[start + 1 : end]), read=partial(_read, grid, start, end), section=None)
        for start, end in bounds
    ]


def _read(grid: Grid, start: int, end: int, on_fault: OnFault) -> Iterator[Cells]:
    for cells in grid.read(on_fault if start == 0 else lambda _: None):  # a broken line is told of once
        part = without_blank_rows(Cells(cells.columns[start:end], cells.lines))
        if len(part.lines):
            yield part
