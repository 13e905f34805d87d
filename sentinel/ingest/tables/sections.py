"""Delimited text in which a header comes again: several tables, or one table on several pages."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sentinel.ingest.tables.cell_kinds import MONTH, is_remark, is_value, is_word
from sentinel.ingest.tables.column_names import hints_at_time
from sentinel.ingest.tables.delimited import cut_block
from sentinel.ingest.tables.grid import Cells, Grid
from sentinel.ingest.tables.header import distinct
from sentinel.ingest.tables.layout import Layout, find_layout, first_rows
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.source import OnFault, Source, refuse

MAX_TABLES = 100  # with different headers, for each is a pass over the file
_TIMED = rf"(?i)\d[-/.]\d\d?[-/.]\d|\d{{10}}|\d:\d\d:\d\d|\d[-/ ]{MONTH}[-/ ,]+\d|{MONTH} \d\d?,? \d"
_MAX_GAP = 200  # lines of a gap that are kept
_SAMPLE_LINES = 30


@dataclass
class _Gap:
    """Lines without a time, between lines that have one."""

    end: int  # the number of the line after it
    lines: list[str]
    below: list[str]  # the first lines after it


@dataclass
class _Sections:
    """Those under one header."""

    layout: Layout
    starts: list[int] = field(default_factory=list)
    ends: list[float] = field(default_factory=list)
    titles: list[list[str]] = field(default_factory=list)


def section_grids(source: Source, options: ReadOptions, separator: str) -> list[Grid]:
    """A grid for each header; none if the file is one plain table."""
    options = replace(options, separator=separator)
    tables: dict[tuple[str, ...], _Sections] = {}
    layouts: dict[str, Layout | None] = {}
    latest: _Sections | None = None
    for gap in _gaps(source) if options.header is not False else ():
        if not (heading := _heading(gap, separator, latest.layout if latest else None)):
            if latest is None and _is_data(gap.below, separator):
                return []  # it has no header
            continue
        if (text := "\n".join(heading)) not in layouts:
            layouts[text] = find_layout("\n".join(heading + gap.below * 8), options, source.label)
        if (layout := layouts[text]) and layout.has_header:
            if latest:
                latest.ends[-1] = gap.end - len(heading)
            latest = tables.setdefault(layout.names, _Sections(layout))
            latest.starts.append(gap.end - len(heading) + min(layout.skip, len(heading)))
            latest.ends.append(np.inf)
            latest.titles.append([" ".join(filter(None, row)) for row in layout.above])
        if len(tables) > MAX_TABLES:
            refuse(f"{source.label} holds more than {MAX_TABLES} different tables; split it")
    found = list(tables.values())
    if sum(len(sections.starts) for sections in found) < 2:
        return []
    # A header with a single row below it, before the data, is a note on the recording.
    while len(found) > 1 and len(found[0].starts) == 1 and found[0].ends[0] - found[0].starts[0] == 1:
        del found[0]
    return [_grid(source, sections) for sections in found]


def _gaps(source: Source) -> Iterator[_Gap]:
    kept: list[str] = []
    for first_line, text in source.blocks():
        lines = pc.split_pattern(pa.array([text.removesuffix("\n")], pa.large_string()), "\n").flatten()
        timed = pc.and_not(pc.match_substring_regex(lines, _TIMED), pc.starts_with(lines, "#"))
        edges = np.flatnonzero(np.diff(timed.to_numpy(zero_copy_only=False), prepend=False, append=False)).tolist()
        done = 0
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            if (gap := kept + lines[max(done, start - _MAX_GAP) : start].to_pylist()) or first_line + start == 1:
                yield _Gap(first_line + start, gap, lines[start : min(end, start + _SAMPLE_LINES)].to_pylist())
            kept, done = [], end
        kept = (kept + lines[max(done, len(lines) - _MAX_GAP) :].to_pylist())[-_MAX_GAP:]


def _heading(gap: _Gap, separator: str, previous: Layout | None) -> list[str]:
    """The end of the gap, if a header is in it. A broken row is words too, so a header must show more."""
    rows = first_rows("\n".join(gap.lines[-50:]), separator)
    lines, width = gap.lines[-50:], max((len(row.cells) for row in first_rows(gap.below[0], separator)), default=0)
    for at in reversed(range(len(rows))):
        cells, words = rows[at].cells, list(filter(is_word, rows[at].cells))
        fits = len(cells) == width or abs(len(cells) - width) <= 1 + (separator == " ")
        if not fits or len(words) < 1 + (cells[0] != "") or len(words) < sum(map(is_value, cells)):
            continue
        is_set_apart = any(not line.strip(separator + " ") for line in lines[: rows[at].start])
        is_known = previous is None or tuple(cells) in previous.above
        if is_known or (is_set_apart and not is_remark(cells)) or any(map(_is_time_heading, words)):
            # What stands above it in the shape of the last table, such as a total, is still that table's.
            ends = [row.end for row in rows[:at] if previous and _is_like_data(row.cells, previous)]
            return lines[max(ends, default=0) :]
    return []


def _is_data(lines: list[str], separator: str) -> bool:
    """Unlike notes, such as `Started:,2026-01-15`."""
    return (
        len(lines) == _SAMPLE_LINES
        or sum(is_value(row.cells[0]) for row in first_rows("\n".join(lines), separator)) > 1
    )


def _is_time_heading(cell: str) -> bool:
    return len(cell) < 40 and hints_at_time(cell) and not re.search("time ?d? ?out", cell, re.IGNORECASE)


def _is_like_data(cells: list[str], layout: Layout) -> bool:
    values = sum(map(is_value, cells))
    return len(cells) == layout.width and not is_remark(cells) and values >= max(1, sum(map(is_word, cells)))


def _grid(source: Source, sections: _Sections) -> Grid:
    layout = sections.layout
    titles = _titles(sections.titles) if len(sections.starts) > 1 else None
    names = distinct([*layout.names, *["section"] * (titles is not None)])
    read = partial(_read, source, sections, titles)
    return Grid(names, read, True, layout.separator, layout.above, section=None if titles is None else names[-1])


def _titles(headings: list[list[str]]) -> pa.Array:
    """What stands above each table and not above all, without a lead-in such as `Host:`; or else its number."""
    shared = set.intersection(*map(set, headings))
    own = [
        [re.sub(r"^#\s*|^[\w ]+[:=] ?(?=\S)", "", line) for line in lines if line not in shared] for lines in headings
    ]
    return pa.array([lines[-1] if lines else f"table {at}" for at, lines in enumerate(own, 1)])


def _read(source: Source, sections: _Sections, titles: pa.Array | None, on_fault: OnFault) -> Iterator[Cells]:
    starts, ends = np.array(sections.starts), np.array(sections.ends)
    for first_line, text in source.blocks(sections.starts[0] - 1):
        if first_line >= ends[-1]:
            break
        lines = text.removesuffix("\n").split("\n")
        if first_line + len(lines) > ends[bisect_right(sections.starts, first_line) - 1]:
            numbers = first_line + np.arange(len(lines))
            own = numbers < ends[np.searchsorted(starts, numbers, "right") - 1]
            text = "\n".join(line if is_own else "" for line, is_own in zip(lines, own.tolist(), strict=True))
        cells = cut_block(text, first_line, sections.layout, source, on_fault)
        if len(cells.lines):
            added = [] if titles is None else [titles.take(np.searchsorted(starts, cells.lines, "right") - 1)]
            yield Cells(cells.columns + added, cells.lines)
