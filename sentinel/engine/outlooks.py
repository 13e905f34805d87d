"""Forecasts for people. What a series has learned is copied quickly, and worked on while the engine goes on."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.common.annotations import Annotation
from sentinel.common.records import Rows
from sentinel.common.units import DAY, HOUR, MINUTE
from sentinel.detector.forecast import outlook
from sentinel.detector.forecast.levels import Floats
from sentinel.detector.parameters import Parameters
from sentinel.engine.engine import Engine
from sentinel.engine.rules import calendar

LONGEST_HORIZON, SHORTEST_STEP = 90 * DAY, MINUTE

_PARAMETERS = Parameters().as_record()
_PACES = MINUTE * np.array([1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])


class Forecast(msgspec.Struct):
    series: str
    unit: str
    is_rate: bool  # of a counter, a second
    time: list[float]
    expected: list[float]
    low: list[float]
    high: list[float]
    past_time: list[float]  # the middle of each hour that is known
    past: list[float]  # its mean
    events: list[Annotation] = []


@dataclass(frozen=True)
class Learned:
    """The arrays have one row each."""

    name: str
    unit: str
    is_rate: bool
    series: Rows
    model: Rows
    past: Rows
    zone: ZoneInfo
    zone_change: float
    holidays: NDArray[np.bool_]

    @classmethod
    def copy_of(cls, engine: Engine, slot: int) -> "Learned":
        registry, table = engine.registry, engine.registry.series_table
        series, model, past = (table.arrays[part][[slot]] for part in ("series", "series_models", "hourly_histories"))
        holidays = calendar.holiday_table(registry.settings.holidays)
        named = table.name(slot), registry.unit_of(slot), registry.is_rate(slot)
        return cls(*named, series, model, past, engine.zone, engine.zone_change, holidays)

    def times_ahead(self, horizon: float, step: float | None) -> Floats:
        """From its last sample on, by default at its own pace. There is always one."""
        cadence = max(float(self.series["cadence"][0]), SHORTEST_STEP)
        step = min(step or float(_PACES[np.abs(np.log(_PACES / cadence)).argmin()]), horizon)
        times: Floats = self.series["time"][0] + step * np.arange(1, horizon // step + 1)
        return times

    def at(self, times: Floats) -> outlook.Outlook:
        present, hours = int(self.model["forecast"]["hour"][0]), self._hours(times)
        days = (present + 0.5 + np.arange(outlook.hours_needed(hours))) * HOUR + self.zone_change
        ahead = outlook.Calendar(self.zone_change, self.holidays.take((days // DAY).astype(np.intp), mode="clip"))
        return outlook.look_ahead(self.series[0], self.model, self.past, hours, ahead, _PARAMETERS)

    def forecast(self, horizon: float, step: float | None) -> Forecast:
        times, means = self.times_ahead(horizon, step), outlook.past_means(self.model, self.past)
        last, known = self.series["time"], np.flatnonzero(~np.isnan(means))
        past_times = last + (known + 0.5 - len(means) - self._hours(last)) * HOUR
        columns = (column.tolist() for column in (times, *self.at(times), past_times, means[known]))
        return Forecast(self.name, self.unit, self.is_rate, *columns)

    def _hours(self, times: Floats) -> Floats:
        """From the start of its present hour, by the clock on the wall."""
        changes, offsets = calendar.offset_table(self.zone)
        local = times + offsets[np.searchsorted(changes, times, side="right") - 1]
        hours: Floats = np.maximum((local - self.zone_change) / HOUR - self.model["forecast"]["hour"][0], 0)
        return hours


def ready_and_learning(engine: Engine, entity: str) -> tuple[dict[str, int], list[str]]:
    """The rows of its series that can be forecast, by name and in that order; and the names of the others."""
    registry = engine.registry
    members = sorted(registry.members[registry.entity_rows[entity]].items())
    slots = [slot for _, slot in members]
    ready = (registry.series["judged"][slots] > 0) & registry.models["has_forecast"][slots]
    learning = [name for (name, _), is_ready in zip(members, ready, strict=True) if not is_ready]
    return {name: slot for (name, slot), is_ready in zip(members, ready, strict=True) if is_ready}, learning
