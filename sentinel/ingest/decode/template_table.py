"""Finds each skeleton's template in a hash table, and fills its row.

A skeleton with pinned slots is looked up twice. Its own key leads to an outline, which says which slots those are.
With what they hold, the key leads to the template.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.key_table import KeyTable, find
from sentinel.ingest.decode.rows import Target
from sentinel.ingest.decode.skeletons import LONGEST, Scan, byte_at

# Topics that are read alike share a plan, which is a run of steps: one for each slot.
TEMPLATE = np.dtype([("key", "u8"), ("shape", "i4"), ("plan", "i4")])
STEP = np.dtype([("least", "f8"), ("below", "f8"), ("target", "i4"), ("may_be_item", "?")], align=True)
OUTLINE = -1  # in place of a shape

_PIN_WEIGHTS = np.random.default_rng().integers(1 << 64, size=LONGEST, dtype=np.uint64)
_END_OF_PIN = 257


class TemplateTable(KeyTable):
    def __init__(self) -> None:
        super().__init__(TEMPLATE)
        self._steps = bytearray()

    def add_plan(self, steps: NDArray[Any]) -> int:
        self._steps += steps.tobytes()
        return len(self._steps) // STEP.itemsize - len(steps)

    def key_of(self, found: Scan, at: int, outline: int) -> int:
        """Of the template for one skeleton, given its outline's plan."""
        steps = np.frombuffer(self._steps, STEP)
        return int(_with_pins(found.data, found.skeletons[at], found.bounds, steps, outline, _PIN_WEIGHTS))

    def fill(self, found: Scan, is_left: NDArray[np.bool_]) -> tuple[NDArray[Any], ...]:
        """For the rows that fit: their skeletons' places, their shapes' picks, widths, times, and all their values."""
        sources, picks, widths = np.empty((3, len(found.skeletons)), np.intp)
        times, values, steps = np.empty(len(sources)), np.empty(len(found.values)), np.frombuffer(self._steps, STEP)
        known = self.records, self.records["key"], steps, _PIN_WEIGHTS
        rows, filled = _fill(*found, *known, is_left, sources, picks, widths, times, values)
        return sources[:rows], picks[:rows], widths[:rows], times[:rows], values[:filled]


@kernel
def _with_pins(
    data: NDArray[Any], skeleton: Any, bounds: NDArray[Any], steps: NDArray[Any], outline: int, weights: NDArray[Any]
) -> Any:
    """The skeleton's key, with which slots are pinned and what they hold. 0 if that is too long."""
    key, place = skeleton.key, 0
    for slot in range(skeleton.slots):
        if steps[outline + slot].target == Target.NAME.value:
            start, end = bounds[skeleton.first + slot].start, bounds[skeleton.first + slot].end
            if place + end - start >= len(weights):
                return np.uint64(0)
            for at in range(start, end):
                key += weights[np.uint64(place)] * np.uint64(byte_at(data, at) + 1)
                place += 1
            key += weights[np.uint64(place)] * np.uint64(_END_OF_PIN + slot)
            place += 1
    return key


@kernel
def _fill(
    data: NDArray[Any],
    skeletons: NDArray[Any],
    numbers: NDArray[Any],
    bounds: NDArray[Any],
    table: NDArray[Any],
    keys: NDArray[Any],
    steps: NDArray[Any],
    weights: NDArray[Any],
    is_left: NDArray[Any],
    sources: NDArray[Any],
    picks: NDArray[Any],
    widths: NDArray[Any],
    times: NDArray[Any],
    values: NDArray[Any],
) -> tuple[int, int]:
    """Returns how many rows and values it has filled. A message gives all of its rows or none."""
    rows = filled = 0
    message, before = -1, (0, 0)
    for at in range(len(skeletons)):
        skeleton = skeletons[at]
        if skeleton.message != message:
            message, before = skeleton.message, (rows, filled)
        elif is_left[message]:
            continue
        template = table[find(keys, skeleton.key)]
        if template.shape == OUTLINE:
            template = table[find(keys, _with_pins(data, skeleton, bounds, steps, template.plan, weights))]
        fits = template.key != 0 and (steps[template.plan].may_be_item or not skeleton.is_item)
        width, times[rows] = 0, NO_TIME
        for place in range(skeleton.slots if fits else 0):
            step, number = steps[template.plan + place], numbers[skeleton.first + place]
            fits &= step.least <= number < step.below
            if step.target >= 0:
                values[filled + step.target] = number
                width += 1
            elif step.target == Target.TIME.value:
                fits &= math.isnan(times[rows]) or times[rows] == number  # each line of a scrape repeats it
                times[rows] = number
        sources[rows], picks[rows], widths[rows], is_left[message] = at, template.shape, width, not fits
        rows, filled = (rows + 1, filled + width) if fits else before
    return rows, filled
