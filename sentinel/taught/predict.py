"""A model's answers as CSV: a header, then a row for each row of the input."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sentinel.errors import UserError
from sentinel.ingest.files.numbers import NumberColumn
from sentinel.ingest.files.table import Table
from sentinel.models.taught.learner import Floats
from sentinel.models.taught.options import LARGEST, Kind
from sentinel.spreadsheet import as_text
from sentinel.taught.columns import OnNote, listed, match
from sentinel.taught.examples import Gaps
from sentinel.taught.labels import is_whole
from sentinel.taught.model import Model

_ANSWERS: dict[Kind, str] = {"gaussian": "anomaly", "kmeans": "cluster"}
_CELLS_AT_ONCE = 1 << 20  # of the output, which is wide where there are many classes


def predict_table(model: Model, table: Table, on_note: OnNote) -> Iterator[bytes]:
    """A row that lacks a value gets empty cells."""
    columns = match(table, model.card, model.card.features)
    if words := [name for name in columns if not table.holds_numbers(name)]:
        raise UserError(f"column {words[0]!r:.60} of {table.source.label} holds text, where the model needs numbers")
    gaps, step = Gaps(table, columns), _CELLS_AT_ONCE // (len(model.card.outputs) + 1)
    yield _header(model)
    for chunk in table.chunks():
        x = chunk.matrix(columns)
        complete = gaps.complete(chunk, x)
        x[~complete] = 0
        for at in range(0, len(x), step):
            yield _rows(model, x[at : at + step], complete[at : at + step])
    gaps.tell(on_note, "there is no answer for")


def predict_row(model: Model, text: str, decimal: str = ".") -> bytes:
    """For `1650,3`, or `size=1650,rooms=3` in any order."""
    features = model.card.features
    separator = ";" if ";" in text or decimal == "," else "," if "," in text else None
    cells = [cell.strip() for cell in text.split(separator)]
    if "=" in text:
        given = {name.strip().casefold(): value for name, _, value in (cell.rpartition("=") for cell in cells)}
        if missing := [name for name in features if name.casefold() not in given]:
            raise UserError(f"the row has no {missing[0]!r:.60}; the model needs {listed(features)}")
        cells = [given[name.casefold()] for name in features]
    if len(cells) != len(features):
        raise UserError(f"the row has {len(cells)} values, and the model needs {len(features)}: {listed(features)}")
    x = np.concatenate(
        [NumberColumn(decimal).read(pa.array([cell.encode(errors="replace").decode()]))[0] for cell in cells]
    )
    for cell, value, name in zip(cells, x, features, strict=True):
        if not abs(value) <= LARGEST:
            raise UserError(f"{cell!r:.60} is not a number that {name!r:.60} can take")
    return _header(model) + _rows(model, x[None], np.ones(1, bool))


def looks_like_row(text: str) -> bool:
    return "=" in text or bool(re.fullmatch(r"[-+.,;\seE]*\d[-+.,;\seE\d]*", text))


def _header(model: Model) -> bytes:
    card, learner = model.card, model.learner
    if card.classes is not None:
        names = ["class", *(f"{learner.class_score}_{name}" for name in card.classes)]
    elif card.kind in _ANSWERS:
        names = [_ANSWERS[card.kind], *learner.DETAILS]
    else:
        names = ["prediction"] if len(card.targets) == 1 else [f"prediction_{name}" for name in card.targets]
    return (",".join(map(_cell, names)) + "\n").encode()


def _rows(model: Model, x: Floats, complete: NDArray[np.bool_]) -> bytes:
    card = model.card
    with np.errstate(all="ignore"):
        values = np.hstack(model.learner.predict(x))
    blank = ~(complete & np.isfinite(values).all(axis=1))
    if (blank & complete).any():
        raise UserError("the model's numbers are too large to give an answer for these rows")
    columns = [pa.array(column + 0, mask=blank) for column in values.T]  # + 0 turns -0 into 0
    if card.classes is not None:
        columns[0] = _names(card.classes, columns[0])
    if card.kind == "gaussian":
        columns[-1] = _names(card.features, columns[-1])
    # Arrow's CSV writer would put every class in quotes. A row of one empty cell needs them, or it is a blank line.
    texts = [column.cast(pa.string()).fill_null("" if len(columns) > 1 else '""') for column in columns]
    lines = pc.binary_join_element_wise(*texts, ",")
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
    return bytes(whole[0].as_buffer()) + b"\n"


def _names(names: Sequence[str], indexes: pa.Array) -> pa.Array:
    return pa.array(map(_cell, names), pa.string()).take(indexes.cast(pa.int32()))


def _cell(text: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([text if is_whole(text) else as_text(text)])
    return line.getvalue()
