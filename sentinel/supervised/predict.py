"""A model's answers as CSV: a header, then a row for each row of the input."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sentinel.common.errors import UserError
from sentinel.common.spreadsheet import as_text
from sentinel.common.text import listed
from sentinel.ingest.tables.numbers import NumberColumn
from sentinel.ingest.tables.table import Table
from sentinel.supervised.columns import OnNote, match
from sentinel.supervised.examples import MissingValues
from sentinel.supervised.labels import is_whole
from sentinel.supervised.learners.learner import Floats
from sentinel.supervised.learners.options import LARGEST, Kind
from sentinel.supervised.model import Model

_ANSWERS: dict[Kind, str] = {"gaussian": "anomaly", "kmeans": "cluster"}
_CELLS_AT_ONCE = 1 << 20  # of the output, which is wide where there are many classes


def predict_table(model: Model, table: Table, on_note: OnNote) -> Iterator[bytes]:
    """A row that lacks a value gets empty cells."""
    columns = match(table, model.info, model.info.features)
    if words := [name for name in columns if not table.holds_numbers(name)]:
        raise UserError(f"column {words[0]!r:.60} of {table.source.label} holds text, where the model needs numbers")
    missing_values, step = MissingValues(table, columns), _CELLS_AT_ONCE // (len(model.info.outputs) + 1)
    yield _header(model)
    for chunk in table.chunks():
        x = chunk.matrix(columns)
        complete = missing_values.complete(x, chunk.lines)
        x[~complete] = 0
        for at in range(0, len(x), step):
            yield _rows(model, x[at : at + step], complete[at : at + step])
    missing_values.tell(on_note, "there is no answer for")


def predict_row(model: Model, text: str, decimal: str = ".") -> bytes:
    """For `1650,3`, or `size=1650,rooms=3` in any order."""
    features = model.info.features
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
    info, learner = model.info, model.learner
    if info.classes is not None:
        names = ["class", *(f"{learner.class_score}_{name}" for name in info.classes)]
    elif info.kind in _ANSWERS:
        names = [_ANSWERS[info.kind], *learner.DETAILS]
    else:
        names = ["prediction"] if len(info.targets) == 1 else [f"prediction_{name}" for name in info.targets]
    return (",".join(map(_cell, names)) + "\n").encode()


def _rows(model: Model, x: Floats, complete: NDArray[np.bool_]) -> bytes:
    """Built from fields that each end in a comma. Arrow's CSV writer is slower, and puts every class in quotes."""
    info = model.info
    with np.errstate(all="ignore"):
        answer, details = model.learner.predict(x)
    blank = ~complete
    for part in (answer, details):
        part[blank] = 0
        if not np.isfinite(part).all():
            raise UserError("the model's numbers are too large to give an answer for these rows")
    if info.kind == "gaussian":
        fields = [_names(("0", "1"), answer), _numbers(details[:, :-1]), _names(info.features, details[:, -1])]
    elif info.kind == "kmeans":
        fields = [_names([*map(str, range(int(answer.max()) + 1))], answer), _numbers(details)]
    else:
        fields = [_numbers(answer)] if info.classes is None else [_names(info.classes, answer), _numbers(details)]
    lines = pc.binary_join_element_wise(*fields, "")
    if blank.any():
        width = answer.shape[1] + details.shape[1]
        lines = pc.if_else(blank, "," * width if width > 1 else '"",', lines)  # or it would be a blank line
    _, offsets, data = lines.buffers()
    ends = np.frombuffer(offsets, np.int32, len(lines) + 1)[1:]
    text = np.frombuffer(data, np.uint8, ends[-1]).copy()
    text[ends - 1] = ord("\n")
    return text.tobytes()


def _names(names: Sequence[str], indexes: Floats) -> pa.Array:
    return pa.array([_cell(name) + "," for name in names], pa.string()).take(indexes.ravel().astype(np.int32))


def _numbers(rows: Floats) -> pa.Array:
    """The shortest spellings that read back exactly, which a JSON encoder finds fastest."""
    values = (rows + 0).ravel()  # + 0 turns -0 into 0
    spelt = msgspec.json.encode(values.tolist())[1:-1] + b","
    if (values == values.round()).any():
        spelt = spelt.replace(b".0,", b",")
    if np.abs(values).max(initial=0) >= 1e16:  # from where the encoder writes an exponent, and leaves out its plus
        spelt = spelt.replace(b"e", b"e+").replace(b"e+-", b"e-")
    commas = np.flatnonzero(np.frombuffer(spelt, np.uint8) == ord(","))
    offsets = np.append(0, commas[rows.shape[1] - 1 :: rows.shape[1]] + 1).astype(np.int32)
    return pa.StringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(spelt))


def _cell(text: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([text if is_whole(text) else as_text(text)])
    return line.getvalue()
