"""The rows of the table."""

import math
from dataclasses import dataclass

import numpy as np

HEADER = "| Measure | Sentinel | Baseline | Ratio | Goal |\n| --- | ---: | ---: | ---: | --- |"


@dataclass(frozen=True)
class Goal:
    text: str
    least_ratio: float | None = None
    least: float = -math.inf
    most: float = math.inf
    most_ratio: float | None = None

    def is_met(self, value, ratio):
        in_range = np.all((self.least <= value) & (value <= self.most))
        in_range &= self.most_ratio is None or np.all(ratio <= self.most_ratio)
        return in_range and (self.least_ratio is None or np.all(ratio >= self.least_ratio))


def times(ratio):
    return Goal(f"ratio ≥ {ratio}", least_ratio=ratio)


def share(ratio):
    return Goal(f"ratio ≤ {ratio}", most_ratio=ratio)


def at_least(value):
    return Goal(f"≥ {value:,}", least=value)


def at_most(value):
    return Goal(f"≤ {value:,}", most=value)


@dataclass(frozen=True)
class Figure:
    """A list in place of a number is shown as `a / b`, and meets the goal only if each of its numbers does."""

    measure: str
    sentinel: float | list[float]
    baseline: float | list[float] | None = None
    goal: Goal | None = None

    def __str__(self):
        value = np.array(self.sentinel)
        ratio = None if self.baseline is None else value / self.baseline
        goal = self.goal.text + ("" if self.goal.is_met(value, ratio) else ", **missed**") if self.goal else ""
        return f"| {' | '.join([self.measure, *map(numbers, (value, self.baseline, ratio)), goal])} |"


def remark(text):
    return f"| {text} | | | | |"


def numbers(values):
    """To three digits, which is more than a second run repeats."""
    if values is None:
        return ""
    return " / ".join(f"{float(f'{one:.3g}'):,.12g}" if abs(one) >= 1e4 else _small(one) for one in np.ravel(values))


def _small(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
