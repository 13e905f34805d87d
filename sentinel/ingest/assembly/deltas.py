"""Turns deltas into rates. A sender leaves out a sum that has not grown, and that is a rate of zero."""

from collections.abc import Iterable

import msgspec

from sentinel.common.samples import STALE, Delta, Samples, Shape
from sentinel.common.units import WEEK

_MOST_SUMS = 10_000  # of an entity that are remembered
_MISSED = 1.9  # intervals. One is not enough, since the rest of a report may come in the next request


class Pace(msgspec.Struct, array_like=True, gc=False):
    shape: Shape
    grew_at: float
    time: float  # up to which its rate has been given
    seconds: float  # between its reports; 0 until that is known


class Deltas:
    def __init__(self, paces: Iterable[Pace] = ()) -> None:
        self._paces: dict[str, dict[str, Pace]] = {}  # by entity and name
        for pace in paces:
            self._paces.setdefault(pace.shape.entity, {})[pace.shape.names[0]] = pace

    def __bool__(self) -> bool:
        return bool(self._paces)

    def paces(self) -> list[Pace]:
        return [pace for paces in self._paces.values() for pace in paces.values()]

    def add_rates(self, deltas: list[Delta], reported: dict[str, float], into: Samples) -> None:
        """`reported` has the latest time of each entity in the request."""
        for delta in deltas:
            paces = self._paces.setdefault(delta.shape.entity, {})
            pace = paces.setdefault(delta.shape.names[0], Pace(delta.shape, delta.time, delta.time, 0.0))
            if len(paces) > _MOST_SUMS:
                del paces[delta.shape.names[0]]
            pace.shape = delta.shape  # a process that starts again has other labels
            if pace.seconds and delta.seconds and delta.time - delta.seconds - pace.time >= _MISSED / 2 * pace.seconds:
                into.add(delta.shape, delta.time - delta.seconds, 0.0)
            if (seconds := delta.seconds or delta.time - pace.time) > 0:
                into.add(delta.shape, delta.time, delta.amount / seconds)
            if delta.time >= pace.time:
                # A flush, as at a sender's start or end, cuts an interval short.
                pace.grew_at, pace.time, pace.seconds = delta.time, delta.time, max(seconds, pace.seconds / 2)
        for entity in filter(self._paces.__contains__, reported):
            self._add_zeros(self._paces[entity], reported[entity], into)

    def forget_before(self, time: float) -> None:
        self._paces = Deltas(pace for pace in self.paces() if pace.time >= time)._paces

    def _add_zeros(self, paces: dict[str, Pace], now: float, into: Samples) -> None:
        for pace in [pace for pace in paces.values() if 0 < _MISSED * pace.seconds <= now - pace.time]:
            pace.time = now - pace.seconds
            if has_ended := pace.time - pace.grew_at > WEEK:
                del paces[pace.shape.names[0]]
            into.add(pace.shape, pace.time, STALE if has_ended else 0.0)
