"""A table's complete rows, as the blocks that a learner is fitted on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sentinel.common.errors import UserError
from sentinel.ingest.tables.table import Table
from sentinel.supervised.columns import OnNote, match
from sentinel.supervised.cross_validation import SAMPLE_ROWS
from sentinel.supervised.labels import Labels, in_order
from sentinel.supervised.learners.learner import Block, Floats, OnProgress
from sentinel.supervised.learners.options import LARGEST
from sentinel.supervised.model import Model
from sentinel.supervised.shuffle import Shuffle


class MissingValues:
    """Finds and counts the rows that lack a value."""

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self.rows = 0
        self.by_column = Counter[str]()
        self._table, self._columns, self._first = table, columns, ""

    def complete(self, values: Floats, lines: NDArray[np.int64]) -> NDArray[np.bool_]:
        if values.min(initial=0) >= -LARGEST and values.max(initial=0) <= LARGEST:
            return np.ones(len(values), bool)
        usable = np.abs(values) <= LARGEST
        complete: NDArray[np.bool_] = np.asarray(usable.all(axis=1))
        row, column = np.argwhere(~usable)[0]
        self._first = self._first or self._table.source.where(int(lines[row]), self._columns[column])
        self.rows += int((~complete).sum())
        self.by_column.update(dict(zip(self._columns, (~usable).sum(axis=0).tolist(), strict=True)))
        return complete

    def tell(self, on_note: OnNote, outcome: str) -> None:
        if self.rows:
            others = f"this row and {self.rows - 1:,} more" if self.rows > 1 else "this row"
            on_note(f"{self._first}: a value is missing or out of range; {outcome} {others}")


class Examples(Sequence[Block]):
    """Reads the table once. The model is told of any classes that are new to it."""

    def __init__(self, table: Table, model: Model, shuffle: Shuffle, on_note: OnNote, on_progress: OnProgress) -> None:
        info = model.info
        columns = match(table, info, [*info.features, *info.targets])
        labels, missing_values = Labels(columns[-1]), MissingValues(table, columns)
        self._shuffle, self._features = shuffle, len(info.features)
        for chunk in table.chunks():
            if info.classes is None:
                values = chunk.matrix(columns)
            else:
                values = np.column_stack([*map(chunk.numbers, columns[:-1]), labels.read(chunk)])
            complete = missing_values.complete(values, chunk.lines)
            shuffle.add(values if complete.all() else values[complete])
            if info.classes is not None:
                labels.count(values[complete, -1])
            on_progress(table.source.progress)
        shuffle.finish(None if model.learner.MINDS_ORDER else SAMPLE_ROWS)
        self.rows = shuffle.rows
        if missing_values.rows > self.rows:
            column, count = missing_values.by_column.most_common(1)[0]
            raise UserError(
                f"most rows of {table.source.label} lack a value: column {column!r:.60} has none in {count:,} of "
                f"{missing_values.rows + self.rows:,}; fill it in, or leave it out with --ignore"
            )
        missing_values.tell(on_note, "the model is without")
        self._places = None
        if info.classes is not None:
            by_code = labels.names(info.classes)
            names = in_order([*filter(None, set(by_code))])
            if not info.rows:
                _check_classes(names, self.rows, columns[-1])
            model.add_classes(names)
            places = {name: at for at, name in enumerate(info.outputs)}
            self._places = np.array([places[name] if name else 0 for name in by_code], np.float64)
        self._latest: tuple[int, Block] | None = None

    def __len__(self) -> int:
        return len(self._shuffle)

    def __getitem__(self, at: Any) -> Any:
        if at >= len(self):
            raise IndexError(at)
        if self._latest is None or self._latest[0] != at:
            x, y = map(np.ascontiguousarray, np.hsplit(self._shuffle.block(at), [self._features]))
            self._latest = at, (x, y if self._places is None else self._places[y.astype(np.intp)])
        return self._latest[1]


def _check_classes(names: list[str], rows: int, column: str) -> None:
    if len(names) == 1:
        raise UserError(
            f"column {column!r:.60} has the one class {names[0]!r:.60}; add rows of another, or name another --target"
        )
    if len(names) > max(20, rows / 2):
        raise UserError(
            f"column {column!r:.60} has {len(names):,} classes in {rows:,} rows; "
            "name another --target, or learn numbers with linear or mlp"
        )
