"""Teaches a model every row of a table."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import msgspec
import numpy as np

from sentinel.common.errors import UserError
from sentinel.common.text import listed
from sentinel.ingest.tables.table import Table
from sentinel.supervised.columns import OnNote, match
from sentinel.supervised.cross_validation import SAMPLE_ROWS, Validation, cross_validate
from sentinel.supervised.examples import Examples, MissingValues
from sentinel.supervised.labels import class_name
from sentinel.supervised.learners.learner import Block, OnProgress
from sentinel.supervised.learners.options import Kind, Options, misplaced
from sentinel.supervised.model import Model
from sentinel.supervised.shuffle import Shuffle

if TYPE_CHECKING:
    from sentinel.supervised.learners.gaussian import Gaussian

_FIXED_ONCE_FITTED = ("covariance", "layers", "activation", "task")
_VERDICTS = dict.fromkeys(("1", "true", "yes", "anomaly", "anomalous", "abnormal", "outlier", "fault", "bad"), 1.0)
_VERDICTS |= dict.fromkeys(("0", "false", "no", "normal", "healthy", "ok", "good"), 0.0)


@dataclass(frozen=True)
class Fitted:
    model: Model
    rows: int  # of this table
    sample: Block  # some of them, in random order
    validation: Validation | None
    seen_before: bool


def make_options(kind: Kind, given: Mapping[str, object], base: Options | None = None) -> Options:
    """From the command line's flags."""
    if odd := misplaced(kind, given):
        raise UserError(f"{_flag(odd[0])} is not an option of {kind}")
    try:
        return msgspec.convert({**msgspec.structs.asdict(base or Options()), **given}, Options, strict=False)
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at `$.")
        name = where.rstrip("`").partition("[")[0]
        raise UserError(f"bad {_flag(name) if name else 'option'}: {cause}") from None


def resume(model: Model, kind: Kind, given: Mapping[str, object]) -> Model:
    """The saved model, with those options changed that leave what it has learned valid."""
    info = model.info
    if kind != info.kind:
        raise UserError(f"the saved model is {info.kind}, not {kind}")
    options = make_options(kind, given, info.options)
    for name in (*_FIXED_ONCE_FITTED, "k") if kind == "kmeans" else _FIXED_ONCE_FITTED:
        if getattr(options, name) not in (getattr(info.options, name), getattr(model.learner, name, ...)):
            raise UserError(f"{_flag(name)} cannot change when a saved model continues")
    info.options = model.learner.options = options
    return model


def fit(table: Table, model: Model, on_note: OnNote = print, on_progress: OnProgress = lambda _: None) -> Fitted:
    info, learner = model.info, model.learner
    with Shuffle(len(info.features) + len(info.targets), info.options.seed) as shuffle, np.errstate(all="ignore"):
        examples = Examples(table, model, shuffle, on_note, lambda share: on_progress(0.5 * share))
        if not info.rows and examples.rows < learner.fewest_rows:
            raise UserError(
                f"too few rows: {table.source.label} has {examples.rows} complete, "
                f"and this {info.kind} model needs at least {learner.fewest_rows}"
            )
        x, y = (part[:SAMPLE_ROWS].copy() for part in examples[0])
        if len(examples) == 1 and examples.rows > 1:
            constant = [info.features[at] for at in np.flatnonzero((examples[0][0] == x[0]).all(axis=0))]
            if constant and not info.rows:
                effect = "any other value there is an anomaly" if info.kind == "gaussian" else "it tells nothing"
                on_note(f"the same in every row, so {effect}: {listed(constant)}")
        # Sorted, so that the same rows are known again under another seed.
        digest = hashlib.sha256(np.sort(examples[0][0][:, 0]).data).hexdigest()[:16]
        seen_before, validation = digest in info.digests, None
        if not seen_before:
            validation = cross_validate(learner, (x, y), not info.rows, lambda share: on_progress(0.5 + 0.1 * share))
            info.digests = [*info.digests[-99:], digest]
        learner.fit(examples, lambda share: on_progress(0.6 + 0.4 * share))
    info.rows += examples.rows
    return Fitted(model, examples.rows, (x, y), validation, seen_before)


def pick_epsilon(table: Table, model: Model, on_note: OnNote = print) -> float:
    """From a table of features whose last other column marks anomalies. Returns the F1 reached on it."""
    info, learner = model.info, cast("Gaussian", model.learner)
    by_name = table.has_header and info.origin and info.origin.has_header
    columns = match(table, info, info.features, extra=0 if by_name else 1)
    label = next((name for name in reversed(table.names) if name not in columns), None)
    if label is None:
        raise UserError(f"{table.source.label} needs a last column with 1 for an anomaly and 0 for a healthy row")
    missing_values, logs, truths = MissingValues(table, [*columns, label]), [], []
    for chunk in table.chunks():
        cells = chunk.text(label).dictionary_encode()
        names = [class_name(cell.lower()) for cell in cells.dictionary.to_pylist()]
        if odd := [name for name in names if name and name not in _VERDICTS]:
            raise UserError(
                f"{table.source.label}, column {label!r:.60}: {odd[0]!r:.40} is neither 1 (an anomaly) nor 0 (healthy)"
            )
        truth = np.array([_VERDICTS.get(name or "", np.nan) for name in names])[cells.indices.to_numpy()]
        x = chunk.matrix(columns)
        complete = missing_values.complete(np.column_stack([x, truth]), chunk.lines)
        logs.append(learner.log_densities(x[complete]))
        truths.append(truth[complete])
    missing_values.tell(on_note, "epsilon is picked without")
    is_anomaly = np.concatenate(truths)
    if is_anomaly.all() or not is_anomaly.any():
        raise UserError(f"{table.source.label} needs both anomalies (1) and healthy rows (0) in column {label!r:.60}")
    info.options = learner.options = msgspec.structs.replace(info.options, epsilon=None)
    return learner.pick_epsilon(np.concatenate(logs), is_anomaly)


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
