"""What the API and /metrics show of one entity's live model."""

import math

import msgspec

from sentinel.supervised.live_model import LiveModel
from sentinel.supervised.pairing import Pairing


class Coefficient(msgspec.Struct, frozen=True, gc=False):
    """A cell of a table that `sentinel fit` prints."""

    table: str
    row: str
    column: str
    value: float


class ModelView(msgspec.Struct, frozen=True):
    """One entity's model, for the API and /metrics. What is None is not known yet."""

    entity: str
    rows: int
    prediction: float | None
    label: str | None  # the class or cluster that `prediction` stands for
    error: float | None
    typical_error: float | None  # the recent root mean square; for classes, the share that was wrong
    alerting: bool
    drifts: int
    problem: str | None
    coefficients: list[Coefficient]
    gathered: int  # rows, towards a first or a new model
    missing: list[str]  # the series that have never come
    rates: list[str]  # those that are taken as rates


def view_of(pairing: Pairing, live: LiveModel, most_coefficients: int) -> ModelView:
    status, grids = live.status, live.model.grids() if live.model else []
    typical = status.mean_square if status.classes else math.sqrt(status.mean_square)
    coefficients = {
        (grid.title, row, column): value
        for grid in (grids if sum(grid.values.size for grid in grids) <= most_coefficients else [])
        for row, values in zip(grid.rows, grid.values.tolist(), strict=True)
        for column, value in zip(grid.columns, values, strict=True)
    }
    return ModelView(
        entity=live.entity,
        rows=live.model.info.rows if live.model else 0,
        prediction=status.prediction,
        label=live.label,
        error=status.error,
        typical_error=typical if status.errors else None,
        alerting=status.alerting,
        drifts=status.drifts,
        problem=status.problem,
        coefficients=[Coefficient(*place, value) for place, value in coefficients.items()],
        gathered=len(status.gathered),
        missing=[name for at, name in enumerate(live.spec.series) if not pairing.has_come(at)],
        rates=[name for at, name in enumerate(live.spec.series) if pairing.is_rate(at)],
    )
