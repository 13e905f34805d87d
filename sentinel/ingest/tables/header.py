"""Finds the header among a table's first rows: below any annotations, and on one row or several."""

import re
from collections.abc import Sequence
from itertools import count, pairwise
from typing import NamedTuple

from sentinel.ingest.tables.cell_kinds import CLOCK, DATE, is_remark, is_value, is_word
from sentinel.ingest.tables.column_names import hints_at_time
from sentinel.ingest.tables.source import refuse

_UNIT = re.compile(r"[(\[].*[)\]]|-*|%|°[CF]|[nuµm]?s|sec|seconds|([kKMGT]i?)?([bB]|bytes|Hz|Wh?)(/s)?|units?|UTC")


class Row(NamedTuple):
    start: int  # lines above it
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    def cell(self, at: int) -> str:
        return self.cells[at] if at < len(self.cells) else ""


class Split(NamedTuple):
    names: list[str] | None  # None if there is no header
    data: list[Row]


def body(rows: list[Row]) -> list[Row]:
    """Rows far enough down to be data."""
    rows = [row for row in rows if not is_remark(row.cells)] or rows
    return rows[len(rows) // 2 :]


def split_header(rows: list[Row], width: int, has_header: bool | None, label: str) -> Split:
    """A header is known by its words above columns of values."""
    typical = [row.cells for row in body(rows)[:10] if len(row.cells) == width]
    columns = list(zip(*typical, strict=True))
    of_values = [
        at for at, cells in enumerate(columns) if 2 * sum(map(is_value, cells)) >= max(1, sum(map(is_word, cells)))
    ]
    of_dates = [at for at in of_values if DATE.fullmatch(columns[at][0])]

    def is_wordy(row: Row) -> bool:
        return not of_values or any(is_word(row.cell(at)) for at in of_values)

    def is_full(row: Row) -> bool:
        return 2 * row.filled > width or (len(row.cells) >= width and all(row.cells[1:width]))

    def is_data(row: Row) -> bool:
        return is_full(row) and not is_wordy(row) and not is_remark(row.cells)

    def is_heading(row: Row) -> bool:
        return bool(of_values) and (_is_units(row) or (is_wordy(row) and not any(map(is_value, row.cells))))

    def merit(row: Row) -> tuple[bool, bool, bool, int, int]:
        names_the_time = is_full(row) and any(len(row.cell(at)) > 2 and hints_at_time(row.cell(at)) for at in of_dates)
        words = row.filled + sum(map(is_word, row.cells))
        return not is_remark(row.cells), not _is_units(row), names_the_time, words, row.start * (1 if of_values else -1)

    candidates = [
        row
        for row in rows[: next((at for at, row in enumerate(rows) if is_data(row)), len(rows))]
        if is_wordy(row) and len(row.cells) >= min(width, 2) and (is_full(row) or row.filled > 1)
        if len(row.cells) == width or not is_remark(row.cells)
    ]
    header = None if has_header is False else max(candidates, key=merit, default=None)
    if header is None:
        data = next((rows[at:] for at, row in enumerate(rows) if len(row.cells) >= width and _holds_data(row)), rows)
        if has_header or (has_header is None and _begins_with_numbered_names(data, label)):
            return Split(data[0].cells, data[1:])
        return Split(None, data)
    at = rows.index(header)
    end = at + 1
    while end < len(rows) and is_heading(rows[end]) and (width > 1 or _is_units(rows[end])):
        end += 1
    above = [row for row in rows[max(0, at - 1) : at] if row.end == header.start and row.filled > 1 and is_heading(row)]
    headings = [row for row in above + rows[at:end] if row is header or not (_is_units(row) or is_remark(row.cells))]
    return Split(_joined(header, headings), rows[end:])


def aligned(names: list[str], cells: list[str]) -> list[str]:
    """A header that is one name short of the rows below it, with the gap where it belongs."""
    for at, (day, clock) in enumerate(pairwise(cells)):
        if DATE.fullmatch(day) and CLOCK.fullmatch(clock):  # the space within a time was taken for a separator
            return [*names[: at + 1], "", *names[at + 1 :]]
    is_index = DATE.fullmatch(cells[0]) or re.fullmatch(r"\d{10}", cells[0])  # as R and rrdtool write one
    return ["", *names] if is_index and not hints_at_time(names[0]) else names


def distinct(names: list[str]) -> tuple[str, ...]:
    given = set(names)
    taken: dict[str, None] = {}
    for at, written in enumerate(names, 1):
        name = written or f"column{at}"
        if name in taken or (not written and name in given):
            name = next(new for copy in count(2) if (new := f"{name} ({copy})") not in given and new not in taken)
        taken[name] = None
    return tuple(taken)


def are_numbered(names: Sequence[str]) -> bool:
    """0, 1, 2 and so on, as pandas calls columns that have no names."""
    return all(name == str(at) for at, name in enumerate(names))


def _joined(header: Row, headings: list[Row]) -> list[str]:
    """Names that repeat or are missing take in the header's other rows: `cpu` under `web1` is `web1.cpu`."""
    width = max(len(row.cells) for row in headings)
    beyond_first = [header.cell(at) for at in range(1, width) if any(row.cell(at) for row in headings)]
    if len(headings) == 1 or (all(beyond_first) and len(set(beyond_first)) == len(beyond_first)):
        return header.cells
    levels = [[row.cell(at) for at in range(width)] for row in headings]
    lowest = max(at for at, level in enumerate(levels) if any(level[1:]))
    for level in levels[:lowest]:  # a merged cell is saved in its first column alone
        for at in range(2, width):
            level[at] = level[at] or level[at - 1]
    first = header.cells[0] if hints_at_time(header.cells[0]) else next(filter(None, (c[0] for c in levels[::-1])), "")
    return [first, *(".".join(dict.fromkeys(filter(None, cells))) for cells in list(zip(*levels, strict=True))[1:])]


def _is_units(row: Row) -> bool:
    return all(_UNIT.fullmatch(cell) for cell in row.cells)


def _holds_data(row: Row) -> bool:
    return not is_remark(row.cells) and (row.filled > 1 or any(map(is_value, row.cells)))


def _begins_with_numbered_names(rows: list[Row], label: str) -> bool:
    """Such a header has no words, so it is known only by being unlike the rows below."""
    first, below = rows[0].cells, [row.cells for row in rows[1:]]
    has_index = first[0] == ""
    names = first[has_index:]
    if not below or not are_numbered(names):
        return False
    if has_index:
        return all(cells[0] for cells in below)
    columns = zip(*below, strict=False)
    is_unlike = any(any(cells) and not any(cell.lstrip("-").isdigit() for cell in cells) for cells in columns)
    if len(names) == 1 and not is_unlike:
        return False
    if len(names) < 3 or not is_unlike:
        refuse(
            f"{label} begins with {','.join(names[:4])}{',...' * (len(names) > 4)}, which may be data or the column"
            " names that pandas writes; give --header or --no-header"
        )
    return True
