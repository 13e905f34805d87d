"""What `fit` prints: what the model has learned, and how it does on rows that it has not seen."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from sentinel.common.text import counted, printable
from sentinel.supervised.cross_validation import Validation
from sentinel.supervised.fit import Fitted
from sentinel.supervised.learners.learner import NamedMatrix
from sentinel.supervised.model import Model

if TYPE_CHECKING:
    from sentinel.supervised.learners.gaussian import Gaussian

_MOST_ROWS, _MOST_COLUMNS, _MOST_WEIGHT_ROWS = 100, 16, 8


def report(fitted: Fitted, f1: float | None = None) -> Iterator[str]:
    model, info = fitted.model, fitted.model.info
    aim = f" to predict {', '.join(map(shown, info.targets))}" if info.targets else ""
    total = f" ({info.rows:,} in all)" if info.rows != fitted.rows else ""
    yield f"{info.kind} learned {fitted.rows:,} rows{total} of {counted(len(info.features), 'feature')}{aim}"
    for grid in model.grids():
        yield from _table(grid, _MOST_WEIGHT_ROWS if info.kind == "mlp" else _MOST_ROWS)
    yield ""
    if info.kind == "gaussian":
        picked = "" if f1 is None else f", which gives the labelled rows their best F1, {f1:.4f}"
        yield f"epsilon {power(cast('Gaussian', model.learner).log_epsilon)}{picked}"
    if info.kind == "mlp" and len(losses := model.learner.state["losses"]):
        epochs = sorted({round(len(losses) ** (step / 5)) for step in range(6)})
        yield "loss by epoch: " + ", ".join(f"{epoch}: {losses[epoch - 1]:.4g}" for epoch in epochs)
        if losses[-1] > info.options.target_error > 0:
            yield f"the target error of {info.options.target_error:g} was not reached; more --epochs may reach it"
    if fitted.validation:
        yield from _measures(model, fitted.validation)
    elif fitted.seen_before:
        yield "no error is measured, for the model had seen these rows"
    else:
        yield "no error is measured: there are too few rows to hold some back"


def shown(name: str) -> str:
    """A name from a file must not steer a terminal."""
    name = printable(name)
    return name if len(name) <= 40 else name[:37] + "..."


def power(log: float) -> str:
    """A number from its logarithm, even one too small for a float."""
    return f"{math.exp(log):.4g}" if log > -700 or log == -math.inf else f"1e{log / math.log(10):.0f}"


def _measures(model: Model, validation: Validation) -> Iterator[str]:
    info, on = model.info, f"on {len(validation.answer):,} unseen rows:"
    if info.kind == "gaussian":
        yield f"{on} {validation.answer.mean():.2%} flagged"
    elif info.kind == "kmeans":
        yield f"{on} mean squared {'scaled ' * info.options.scale}distance {(validation.details**2).mean():.6g}"
    elif info.classes:
        yield f"{on} accuracy {validation.accuracy:.2%}"
        confusion = validation.confusion(len(info.classes))
        yield from _table(
            NamedMatrix("confusion (true \\ predicted)", info.classes, info.classes, confusion), _MOST_ROWS
        )
    else:
        for at, target in enumerate(info.targets):
            r_squared = validation.r_squared(at)
            explained = "no R², as the target is constant" if r_squared is None else f"R² {r_squared:.6f}"
            whose = f" for {shown(target)}" * (len(info.targets) > 1)
            yield f"{on} {explained}, RMSE {validation.rmse(at):.6g}{whose}"


def _table(grid: NamedMatrix, most_rows: int) -> Iterator[str]:
    values = grid.values[:most_rows, :_MOST_COLUMNS]
    cells = [[grid.title, *map(shown, grid.columns[:_MOST_COLUMNS])]]
    cells += [
        [shown(name), *(f"{value + 0:.7g}" for value in row)] for name, row in zip(grid.rows, values, strict=False)
    ]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    yield ""
    for name, *row in cells:
        yield "  ".join([name.ljust(first), *map(str.rjust, row, widths)])
    if values.size < grid.values.size:
        yield f"({values.size:,} of {grid.values.size:,} numbers; the model file has all)"
