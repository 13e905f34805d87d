"""Tells how delimited text is laid out: its separator, its header, and where the data begins."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice
from typing import NamedTuple

from sentinel.ingest.tables.numbers import MISSING, is_number
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.source import refuse

_SAMPLE_ROWS = 100
_SAMPLE_CELLS = 20_000  # fewer rows of a wide table will do
_SEPARATORS = "\t;|,"  # on a tie the comma loses, for it also occurs inside numbers
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?(st|nd|rd|th|\.)?[-/ ]{_MONTH}[-/ ,]+\d|{_MONTH}[-/ ]+\d\d?\D+\d"
DATE = re.compile(rf"([a-z]{{3,9}},? )?({_DAY}|\d{{8}}T\d{{4}})[^;|\t]*", re.IGNORECASE)
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|-*|%|°[CF]|[nuµm]?s|sec|seconds|([kKMGT]i?)?([bB]|bytes|Hz|Wh?)(/s)?|units?|UTC")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: tuple[str, ...]  # distinct; column1, column2... where the file gives none
    has_header: bool
    skip: int  # lines above the data
    width: int  # cells in a line, which may end in empty ones that have no name
    ragged: bool  # lines habitually leave out their last, empty cells


class _Row(NamedTuple):
    start: int  # lines above it
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def find_layout(head: str, options: ReadOptions, label: str) -> Layout | None:
    """None if the text has no rows at all."""
    hint = re.match(r'"?sep=(.)"?\n', head)  # Excel's own
    separator = options.separator or (hint[1] if hint else _find_separator(head))
    rows = _rows(head, separator)[bool(hint) :]
    if not rows:
        return None
    width = _usual_width(rows)
    header, data = _split(rows, width, options.header)
    if header is None and options.header is None and _begins_with_numbered_names(data, label):
        header, data = data[0], data[1:]
    names = header.cells if header else []
    width = max(width, len(names))
    used = max(at + 1 for row in [*data, header or data[0]] for at, cell in enumerate(row.cells[:width]) if cell)
    names = [*names, *[""] * used][:used]
    names[0] = names[0].removeprefix("# ")
    return Layout(
        separator,
        _distinct(names),
        has_header=header is not None,
        skip=data[0].start if data else rows[-1].end,
        width=width,
        ragged=sum(1 < len(row.cells) < width for row in data) > 1,
    )


def is_remark(cells: list[str]) -> bool:
    """A comment, or the fence around a table that was copied from Markdown."""
    return cells[0].startswith(("#", "```"))


def are_numbered(names: Sequence[str]) -> bool:
    """0, 1, 2 and so on, as pandas calls columns that have no names."""
    return all(name == str(at) for at, name in enumerate(names))


def _rows(head: str, separator: str) -> list[_Row]:
    lines = (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", head))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start, size = [], 0, 0
    with suppress(csv.Error):  # reported, with its line, when the data is read
        for cells in islice(reader, 100 * _SAMPLE_ROWS):
            row = _Row(start, reader.line_num, list(map(str.strip, cells)))
            rows += [row] if any(row.cells) else []
            start, size = row.end, size + row.filled
            if len(rows) == _SAMPLE_ROWS or (size > _SAMPLE_CELLS and len(rows) >= 8):
                break
    return rows


def _usual_width(rows: list[_Row]) -> int:
    widths = Counter(len(row.cells) for row in _body(rows))
    return max(widths, key=lambda width: (widths[width], width))


def _body(rows: list[_Row]) -> list[_Row]:
    """Rows far enough down to be data."""
    rows = [row for row in rows if not is_remark(row.cells)] or rows
    return rows[len(rows) // 2 :]


def _find_separator(head: str) -> str:
    merits: dict[str, tuple[bool, int, float]] = {}
    for separator in _SEPARATORS + " ":
        if separator == " " and any(has_values for has_values, *_ in merits.values()):
            break
        if separator in head and (rows := _rows(head, separator)) and (width := _usual_width(rows)) > 1:
            cells = [cell for row in _body(rows)[:10] for cell in list(filter(None, row.cells))[:20]]
            values = sum(map(_is_value, cells)) / len(cells)
            if separator != " " or values > 0.5:
                merits[separator] = values > 0, sum(len(row.cells) == width for row in rows), values
    return max(merits, key=merits.__getitem__, default=",")


@lru_cache(maxsize=4096)
def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(DATE.fullmatch(cell) or CLOCK.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not _is_value(cell)


def _split(rows: list[_Row], width: int, has_header: bool | None) -> tuple[_Row | None, list[_Row]]:
    """The header and the data. A header is known by its words above columns of values."""
    body = [row.cells for row in _body(rows)[:10] if len(row.cells) == width]
    columns = enumerate(zip(*body, strict=True))
    of_values = [at for at, cells in columns if 2 * sum(map(_is_value, cells)) >= max(1, sum(map(_is_word, cells)))]

    def is_wordy(row: _Row) -> bool:
        return not of_values or any(_is_word(row.cells[at]) for at in of_values if at < len(row.cells))

    def is_full(row: _Row) -> bool:
        return 2 * row.filled > width or (len(row.cells) >= width and all(row.cells[1:width]))

    def is_units(row: _Row) -> bool:
        return all(_UNIT.fullmatch(cell) for cell in row.cells)

    def merit(row: _Row) -> tuple[bool, bool, int, int]:
        words = row.filled + sum(map(_is_word, row.cells))
        return not is_remark(row.cells), not is_units(row), words, row.start if of_values else -row.start

    first_data = next((at for at, row in enumerate(rows) if is_full(row) and not is_wordy(row)), len(rows))
    candidates = [
        row
        for row in rows[:first_data]
        if is_wordy(row) and len(row.cells) >= min(width, 2) and (is_full(row) or row.filled > 1)
        if len(row.cells) == width or not is_remark(row.cells)
    ]
    header = None if has_header is False else max(candidates, key=merit, default=None)
    if header is None:
        data = next((rows[at:] for at, row in enumerate(rows) if len(row.cells) >= width and _holds_data(row)), rows)
        return (data[0], data[1:]) if has_header else (None, data)
    data = rows[rows.index(header) + 1 :]
    return header, data[1:] if data and of_values and is_units(data[0]) else data


def _begins_with_numbered_names(rows: list[_Row], label: str) -> bool:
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


def _holds_data(row: _Row) -> bool:
    return not is_remark(row.cells) and (row.filled > 1 or any(map(_is_value, row.cells)))


def _distinct(names: list[str]) -> tuple[str, ...]:
    given = set(names)
    taken: dict[str, None] = {}
    for at, written in enumerate(names, 1):
        name = written or f"column{at}"
        if name in taken or (not written and name in given):
            name = next(new for copy in count(2) if (new := f"{name} ({copy})") not in given and new not in taken)
        taken[name] = None
    return tuple(taken)
