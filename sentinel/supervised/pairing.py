"""Joins samples of separate series into rows, whatever their order and their rates."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from sentinel.detector import counter
from sentinel.engine import intake
from sentinel.engine.registry.records import SERIES

_KEPT = 1000  # samples of a series that may wait for another's
_SAME_ROUND = 0.4  # of a cadence: samples this close were taken together
_STALE_CADENCES, _STALE_SECONDS = 5, 10.0
_PAUSE = 0.25  # seconds between samples without a time that end a round
_OFTEN = 100  # falls, which no counter has
_TICK = 1e-6  # between rounds that arrive at once


class Row(NamedTuple):
    time: float
    inputs: list[float]
    target: float | None


class Reading(NamedTuple):
    series: int
    value: float
    kind: int  # as `counter` has them; with a guess, its name and its behaviour tell, as they do in the engine
    hint: int


class _Line(msgspec.Struct):
    """The moments at which a row is due."""

    waiting: list[tuple[float, float | None]] = []  # time and target
    in_step: list[int] = []  # for each input, the rows in a run at whose very time it had a sample


class Memory(msgspec.Struct):
    times: list[list[float]]  # of each input
    values: list[list[float]]
    questions: _Line  # inputs alone
    examples: _Line  # inputs and a target
    asked: float | None = None  # the time of the latest question
    round_time: float = 0.0
    round_heard: float = 0.0
    round_series: list[int] = []
    clocks: dict[str, list[float]] = {}  # `Pairing.clocks`, filled for a snapshot


class Pairing:
    """The series are the inputs, then the target if there is one.

    A row takes from each input the sample nearest its time that is not from a later round. It waits for an input
    that is due, and is dropped if one has gone stale.
    """

    def __init__(self, inputs: int, has_target: bool, hold_seconds: float | None, memory: Memory | None = None) -> None:
        self._inputs, self._has_target, self._hold = inputs, has_target, hold_seconds
        self._memory = memory or Memory(
            [[] for _ in range(inputs)], [[] for _ in range(inputs)], _Line([], [0] * inputs), _Line([], [0] * inputs)
        )
        self._clocks = np.zeros(inputs + 1, SERIES)
        for field, values in self._memory.clocks.items():
            self._clocks[field] = values
        self._records = list(self._clocks)
        self.revisions = 0  # how often a series has turned out to be a counter, or none
        self._cadences: list[float] = self._clocks["cadence"].tolist()

    def memory(self) -> Memory:
        fields = (field for field in SERIES.names or () if self._clocks[field].any())
        self._memory.clocks = {field: self._clocks[field].astype(float).tolist() for field in fields}
        return self._memory

    def add(self, samples: Sequence[Reading], time: float, arrived: float, catching_up: bool) -> Iterator[Row]:
        """Take one message's readings, and give the rows that are now complete."""
        own_time = not math.isnan(time)
        if not own_time:
            time = self._round([sample.series for sample in samples], arrived)
        for series, reading, kind, hint in samples:
            record = self._records[series]
            if intake.fate_of(record, time, arrived, arrived) != intake.Fate.ACCEPTED:
                continue
            if time < record["time"]:
                self._forget_after(time)
            was_counter = self.is_rate(series)
            if kind >= counter.GAUGE:
                record["kind"] = kind
            elif record["kind"] >= counter.GAUGE:  # it is no longer declared, and the engine has watched it meanwhile
                record["kind"], record["falls"] = kind, _OFTEN * (kind == counter.GUESSED_GAUGE)
            record["hint"] = hint
            intake.take(record, reading, time, own_time, catching_up)
            if self.is_rate(series) != was_counter and record["samples"] > 1:
                self.revisions += 1
                self._forget_after(-math.inf)
            self._cadences[series] = float(record["cadence"])
            if record["has_value"]:
                self._keep(series, time, float(record["value"]))
        yield from self._resolve(self._memory.questions, min(filter(None, self._cadences[:-1]), default=0.0))
        yield from self._resolve(self._memory.examples, self._cadences[-1])

    def is_rate(self, series: int) -> bool:
        return bool(counter.as_guess(self._clocks["kind"].item(series)))

    def is_signed(self, series: int) -> bool:
        return bool(self._clocks["signed"].item(series))

    def has_come(self, series: int) -> bool:
        return bool(self._clocks["samples"].item(series))

    def _round(self, series: list[int], arrived: float) -> float:
        """Samples without a time share one, until a series repeats or there is a pause."""
        memory = self._memory
        if abs(arrived - memory.round_heard) > _PAUSE or not set(series).isdisjoint(memory.round_series):
            clock_went_back = arrived < memory.round_heard - _PAUSE
            memory.round_time = max(arrived, memory.round_time + _TICK)
            memory.round_series = []
            if clock_went_back:
                memory.round_time = arrived
                self._clocks["samples"] = 0
                self._forget_after(arrived)
        memory.round_heard = arrived
        memory.round_series += series
        return memory.round_time

    def _forget_after(self, time: float) -> None:
        """A wrong clock has been set right, or what was kept is of another quantity."""
        memory = self._memory
        for times, values in zip(memory.times, memory.values, strict=True):
            kept = bisect_right(times, time)
            del times[kept:], values[kept:]
        for line in (memory.questions, memory.examples):
            line.waiting = [due for due in line.waiting if due[0] <= time]
        memory.asked = None

    def _keep(self, series: int, time: float, value: float) -> None:
        memory = self._memory
        if series == self._inputs:
            memory.examples.waiting.append((time, value))
            return
        times, values = memory.times[series], memory.values[series]
        times.append(time)
        values.append(value)
        # An older sample is needed only by a row that is waiting, or by a target that is still to come.
        target = self._records[-1]
        oldest = [line.waiting[0][0] for line in (memory.questions, memory.examples) if line.waiting]
        if self._has_target:
            oldest.append(float(target["time"]) if target["samples"] else -math.inf)
        needed = min([time, *oldest])
        spare = max(bisect_right(times, needed) - 1, len(times) - _KEPT, 0)
        del times[:spare], values[:spare]
        quickest = min(filter(None, self._cadences[:-1]), default=0.0)
        if memory.asked is None or time - memory.asked > _SAME_ROUND * quickest:
            memory.asked = time
            memory.questions.waiting.append((time, None))

    def _resolve(self, line: _Line, cadence: float) -> Iterator[Row]:
        while line.waiting:
            time, target = line.waiting[0]
            slacks = [_SAME_ROUND * min(filter(None, (cadence, own)), default=0.0) for own in self._cadences[:-1]]
            patient = len(line.waiting) <= (1 if self._hold else _KEPT)
            if patient and any(self._is_due(at, time, slack, line) for at, slack in enumerate(slacks)):
                return
            del line.waiting[0]
            inputs = [self._value(at, time, slack, line) for at, slack in enumerate(slacks)]
            if not any(map(math.isnan, inputs)):
                yield Row(time, inputs, target)

    def _is_due(self, at: int, time: float, slack: float, line: _Line) -> bool:
        """Whether a better sample of an input is still to be expected."""
        times = self._memory.times[at]
        if not times:
            return True
        if times[-1] >= time:
            return False
        return line.in_step[at] >= 2 or (time - times[-1] > slack and times[-1] + self._cadences[at] <= time + slack)

    def _value(self, at: int, time: float, slack: float, line: _Line) -> float:
        times = self._memory.times[at]
        best = bisect_right(times, time) - 1
        age = time - times[best] if best >= 0 else math.inf
        if best + 1 < len(times) and times[best + 1] - time <= min(slack, age):
            best, age = best + 1, times[best + 1] - time
        line.in_step[at] = min(line.in_step[at] + 1, 2) if age == 0 else 0
        fresh = age <= (self._hold or max(_STALE_CADENCES * self._cadences[at], _STALE_SECONDS))
        return self._memory.values[at][best] if fresh and best >= 0 else math.nan
