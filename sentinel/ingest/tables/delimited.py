"""Cuts CSV and its relatives into columns of text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sentinel.ingest.tables.cell_kinds import is_remark
from sentinel.ingest.tables.grid import Cells, Grid
from sentinel.ingest.tables.layout import Layout
from sentinel.ingest.tables.source import OnFault, Source, count_lines, refuse


def delimited_grid(source: Source, layout: Layout) -> Grid:
    """The whole file as one table."""
    return Grid(layout.names, partial(_read, source, layout), layout.has_header, layout.separator, layout.above)


def _read(source: Source, layout: Layout, on_fault: OnFault) -> Iterator[Cells]:
    for line, text in source.blocks(layout.skip):
        cells = cut_block(text, line, layout, source, on_fault)
        if len(cells.lines):
            yield cells


def cut_block(text: str, first_line: int, layout: Layout, source: Source, on_fault: OnFault) -> Cells:
    return _with_arrow(text, first_line, layout) or _line_by_line(text, first_line, layout, source, on_fault)


def _with_arrow(text: str, line: int, layout: Layout) -> Cells | None:
    """Arrow is several times quicker than `csv`, but knows no line numbers: it serves where each line is a row."""
    has_remarks = text.startswith("#") or ("#" in text and "\n#" in text) or "`" in text
    if layout.separator == " " or has_remarks or ('"' in text and f'{layout.separator} "' in text):
        return None
    data = text.rstrip("\n").encode() + b"\n"
    names = [str(at) for at in range(layout.width)]
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=layout.separator),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        if len(table) == count_lines(data) and (b'"' not in data or data.count(b'"') % 2 == 0):
            columns = [column.combine_chunks() for column in table.columns[: len(layout.names)]]
            return without_blank_rows(Cells(columns, np.arange(line, line + len(table))))
    return None


def without_blank_rows(cells: Cells) -> Cells:
    blank = np.ones(len(cells.lines), bool)
    for column in cells.columns:
        blank &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        if not blank.any():
            return cells
    return Cells([column.filter(~blank) for column in cells.columns], cells.lines[~blank])


def _line_by_line(text: str, first_line: int, layout: Layout, source: Source, on_fault: OnFault) -> Cells:
    """For a block that Arrow cannot take: it names each broken line, and keeps the rest."""
    reader = csv.reader(io.StringIO(text), delimiter=layout.separator, skipinitialspace=True, strict=True)
    named = len(layout.names)
    rows, lines, line = [], [], first_line
    try:
        for row in reader:
            if "".join(row).strip() and not (is_remark(row) and (len(row) != layout.width or row[0][1:2] == " ")):
                if any(map(str.strip, row[layout.width :])) or (len(row) < named and not layout.ragged):
                    on_fault(f"{source.where(line)}: {len(row)} cells, where the table has {named}")
                    row = []
                rows.append(row if len(row) == named else (row + [""] * named)[:named])
                lines.append(line)
            line = first_line + reader.line_num
    except csv.Error as error:
        refuse(f"{source.where(line)}: a quoted cell is not closed properly, or a cell is too long ({error})")
    columns = (pa.array(column, pa.string()) for column in zip(*rows, strict=True))
    return Cells([pc.if_else(pc.equal(column, ""), None, column) for column in columns], np.array(lines, np.int64))
