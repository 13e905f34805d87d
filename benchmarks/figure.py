"""One row of the table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    measure: str
    sentinel: float
    baseline: float | None = None
    goal: str = ""

    def __str__(self):
        ratio = self.sentinel / self.baseline if self.baseline else None
        return f"| {' | '.join([self.measure, *map(_number, (self.sentinel, self.baseline, ratio)), self.goal])} |"


def _number(value):
    return "" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
