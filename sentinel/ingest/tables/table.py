"""Any table, as a stream of chunks with named columns. Knows nothing of times or series.

with Source(path, options.encoding) as source:
    table = Table(source, options)
    for chunk in table.chunks():
        features, classes = chunk.matrix(table.names[:-1]), chunk.text(table.names[-1])
"""

import difflib
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sentinel.common.errors import UserError
from sentinel.common.text import listed
from sentinel.ingest.tables.delimited import delimited_grid
from sentinel.ingest.tables.grid import MAX_COLUMNS, Cells, Grid
from sentinel.ingest.tables.json_records import JsonFile, flat_records, holds_json, records_grid
from sentinel.ingest.tables.layout import find_layout
from sentinel.ingest.tables.numbers import NO_NUMBER, NumberColumn, decimal_evidence
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.source import Source, refuse

_SPREAD = np.sort(np.arange(50) * 0.6180339887 % 1)  # the places in a column that tell what it holds


def whole_file_grid(source: Source, options: ReadOptions) -> Grid:
    if source.head[:200].count("\0") > 3:
        refuse(f"{source.label} is not plain text; save it as CSV in UTF-8, or give --encoding (such as utf-16-le)")
    if holds_json(source.head):
        file = JsonFile(source)
        return records_grid(lambda on_fault: file.records(flat_records, on_fault))
    layout = find_layout(source.head, options, source.label) or refuse(f"{source.label} is empty")
    return delimited_grid(source, layout)


class Table:
    """A table with at least one row. `first` is its first chunk, for a look before reading."""

    def __init__(self, source: Source, options: ReadOptions, grid: Grid | None = None) -> None:
        """Without a `grid`, the whole file is the table."""
        self.source = source
        self.options = options
        self.grid = grid or whole_file_grid(source, options)
        self.names, self.has_header = self.grid.names, self.grid.has_header
        if len(self.names) > MAX_COLUMNS:
            refuse(f"{source.label} has more than {MAX_COLUMNS:,} columns")
        self.first = next(self.preview(), None) or refuse(f"{source.label} has no rows of data")
        self._readers: dict[str, NumberColumn] = {}
        self._holds_numbers: dict[str, bool] = {}

    def chunks(self) -> Iterator["Chunk"]:
        """Read the table from its start; it can be read any number of times."""
        return (Chunk(self, cells) for cells in self.grid.read(self.source.on_fault))

    def preview(self) -> Iterator["Chunk"]:
        """The same, without a word about broken lines."""
        return (Chunk(self, cells) for cells in self.grid.read(lambda _: None))

    def column(self, wanted: str) -> str:
        """The name of the column that a user means: by name in any letter case, or by position from 1."""
        by_folded = {str(at): name for at, name in enumerate(self.names, 1)}
        by_folded |= {name.casefold(): name for name in reversed(self.names)}
        if wanted in self.names:
            return wanted
        if name := by_folded.get(wanted.strip().casefold()):
            return name
        close = difflib.get_close_matches(wanted, self.names, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it has {self.listed_names}"
        raise UserError(f"{self.source.label} has no column {wanted!r}; {hint}")

    @property
    def listed_names(self) -> str:
        return listed(self.names, 8)

    def holds_numbers(self, name: str, chunk: "Chunk | None" = None) -> bool:
        """Whether numbers are at least half of a column. The first chunk in which it is not empty decides."""
        if name not in self._holds_numbers:
            sample = (chunk or self.first).sample(name)
            if not sample:
                return True
            _, broken = NumberColumn(self.decimal).read(pa.array(sample))
            self._holds_numbers[name] = 2 * len(broken) <= len(sample)
        return self._holds_numbers[name]

    def number_reader(self, name: str) -> NumberColumn:
        return self._readers.setdefault(name, NumberColumn(self.decimal))

    @cached_property
    def decimal(self) -> str:
        """The decimal mark: what the first telling cells prove, or else what goes with the separator."""
        if self.options.decimal:
            return self.options.decimal
        columns = self.first.columns.values()
        if self.grid.separator != ";" and not any(pc.match_substring(cells, ",").true_count for cells in columns):
            return "."
        doubtful: dict[str, str] = {}
        for chunk in self.preview():
            proven, found = decimal_evidence(chunk.columns.values())
            if proven:
                return proven
            doubtful = found | doubtful
        usual = "," if self.grid.separator == ";" else "."
        if self.grid.separator != "," and (cell := doubtful.get("." if usual == "," else ",")):
            refuse(
                f"{self.source.label}: nothing tells whether {cell!r} has decimals or thousands; "
                "give the decimal mark with --decimal . or --decimal ,"
            )
        return usual


class Chunk:
    """Some consecutive rows. Blank rows are left out."""

    def __init__(self, table: Table, cells: Cells) -> None:
        self._table = table
        self.columns: dict[str, pa.Array] = dict(zip(table.names, cells.columns, strict=True))
        self.lines, self.rare = cells.lines, cells.rare
        self._samples: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def without(self, rows: list[int]) -> "Chunk":
        kept = np.delete(np.arange(len(self)), rows)
        columns = [cells.take(kept) for cells in self.columns.values()]
        return Chunk(
            self._table, Cells(columns, self.lines[kept], self.rare and [self.rare[row] for row in kept.tolist()])
        )

    def text(self, name: str) -> pa.Array:
        """A column as Arrow strings, without surrounding spaces; an empty cell is ""."""
        return pc.utf8_trim_whitespace(self.columns[name]).fill_null("")

    def kinds(self, names: Sequence[str]) -> NDArray[np.int64]:
        """A number for each row, from 0 up, which is the same where these columns agree."""
        kinds = np.zeros(len(self), np.int64)
        for name in names:
            combined = kinds * len(self) + self.text(name).dictionary_encode().indices.to_numpy()
            kinds = pa.array(combined).dictionary_encode().indices.to_numpy().astype(np.int64)
        return kinds

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column, read-only, with NaN for what is missing. A broken cell goes to the source's `on_fault`."""
        values, broken = self._table.number_reader(name).read(self.columns[name])
        self.report([name], broken, "is not a number")
        return values

    def matrix(self, names: Sequence[str]) -> NDArray[np.float64]:
        """Several columns of numbers, side by side."""
        return np.array([self.numbers(name) for name in names]).reshape(len(names), len(self)).T.copy()

    def sample(self, name: str) -> list[str]:
        """Some of a column's cells that are not missing, evenly spread."""
        if name not in self._samples:
            cells = self.columns[name].drop_null()
            # At an irrational pace, so as not to fall in step with a long table's cycle of metrics.
            spread = cells if len(cells) <= len(_SPREAD) else cells.take((_SPREAD * len(cells)).astype(int))
            self._samples[name] = [cell for cell in map(str.strip, spread.to_pylist()) if cell.lower() not in NO_NUMBER]
        return self._samples[name]

    def _is_blank(self, row: int) -> bool:
        """Only a line that was reported as broken leaves a blank row."""
        return not any(cells[row].is_valid for cells in self.columns.values())

    def report(self, names: Sequence[str], rows: NDArray[np.intp], problem: str) -> None:
        for row in rows.tolist():
            cell = " ".join(self.columns[name][row].as_py() or "" for name in names)
            if not self._is_blank(row):
                self._table.source.fault(int(self.lines[row]), f"{cell!r:.60} {problem}", names[0])
