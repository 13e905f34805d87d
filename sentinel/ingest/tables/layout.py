"""Tells how delimited text is laid out: its separator, its header, and where the data begins."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from sentinel.ingest.tables.cell_kinds import is_value
from sentinel.ingest.tables.header import Row, aligned, body, distinct, split_header
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.source import refuse

_SAMPLE_ROWS = 100
_SAMPLE_CELLS = 20_000  # fewer rows of a wide table will do
_SEPARATORS = "\t;|,"  # on a tie the comma loses, for it also occurs inside numbers


@dataclass(frozen=True)
class Layout:
    separator: str
    names: tuple[str, ...]  # distinct; column1, column2... where the file gives none
    has_header: bool
    skip: int  # lines above the data
    width: int  # cells in a line, which may end in empty ones that have no name
    ragged: bool  # lines habitually leave out their last, empty cells
    above: tuple[tuple[str, ...], ...]  # the rows above the data, with the header


def find_layout(head: str, options: ReadOptions, label: str) -> Layout | None:
    """None if the text has no rows at all."""
    hint = re.match(r'"?sep=(.)"?\n', head)  # Excel's own
    separator = options.separator or (hint[1] if hint else _find_separator(head))
    rows = first_rows(head, separator)[bool(hint) :]
    if not rows:
        return None
    width = _usual_width(rows)
    header, data = split_header(rows, width, options.header, label)
    names = header or []
    if names[:1] == ["#"] and separator == " " and len(names) > width:
        names = names[1:]
    if names and data and len(names) == width - 1 and data[0].cell(width - 1):
        names = aligned(names, data[0].cells)
    if separator == " " and names and data and _count(body(data)[0].cells) > len(names):
        refuse(f"{label} has {len(names)} names above rows of {width} cells; only spaces separate them")
    width = max(width, len(names))
    used = max(_count(cells[:width]) for cells in [names, *(row.cells for row in data)])
    names = [*names, *[""] * used][:used]
    names[0] = names[0].removeprefix("# ")
    return Layout(
        separator,
        distinct(names),
        has_header=header is not None,
        skip=data[0].start if data else rows[-1].end,
        width=width,
        ragged=sum(1 < len(row.cells) < width for row in data) > 1,
        above=tuple(tuple(row.cells) for row in rows[: len(rows) - len(data)]),
    )


def _count(cells: list[str]) -> int:
    """Up to the last one that is not empty."""
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def first_rows(head: str, separator: str) -> list[Row]:
    lines = (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", head))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start, size = [], 0, 0
    with suppress(csv.Error):  # reported, with its line, when the data is read
        for cells in islice(reader, 100 * _SAMPLE_ROWS):
            row = Row(start, reader.line_num, list(map(str.strip, cells)))
            rows += [row] if any(row.cells) else []
            start, size = row.end, size + row.filled
            if len(rows) == _SAMPLE_ROWS or (size > _SAMPLE_CELLS and len(rows) >= 8):
                break
    return rows


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in body(rows))
    return max(widths, key=lambda width: (widths[width], width))


def _find_separator(head: str) -> str:
    merits: dict[str, tuple[bool, int, float]] = {}
    for separator in _SEPARATORS + " ":
        if separator == " " and any(has_values for has_values, *_ in merits.values()):
            break
        if separator in head and (rows := first_rows(head, separator)) and (width := _usual_width(rows)) > 1:
            cells = [cell for row in body(rows)[:10] for cell in list(filter(None, row.cells))[:20]]
            values = sum(map(is_value, cells)) / len(cells)
            if separator != " " or values > 0.5:
                merits[separator] = values > 0, sum(len(row.cells) == width for row in rows), values
    return max(merits, key=merits.__getitem__, default=",")
