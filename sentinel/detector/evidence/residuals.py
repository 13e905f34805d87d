"""What is normal for the residuals of one series: a Gaussian, and the reach of each of several views.

The Gaussian says how far out a value is, so that evidence can be added up over an entity. The views say whether
it is further out than this series ever goes, which no Gaussian can tell of a heavy tail.
"""

import math

import numpy as np

from sentinel.common.kernel import flushed, kernel
from sentinel.common.records import Record
from sentinel.common.units import HOUR, WEEK
from sentinel.detector.evidence import gaussian, tail_scale

# The residual; its slow average; its leap from its fast average; the value's distance from its level; and what is
# left of the value after the partner, or after the nearest regular mode.
RESIDUAL, LASTING, LEAP, VALUE, PARTNER, MODE = range(6)
VIEWS = 6
WARM_UP = 48  # samples before the first verdict

_WEIGHTS = (0.91, 1.0, 1.0, 1.05, 0.65, 0.6)  # the last two rest on more assumptions, and need more to flag
_FAST_SAMPLES = 3.5
_FAST_SECONDS = 1.0 * HOUR
_SLOW_SAMPLES = 9.0
_SLOW_SECONDS = 4.0 * HOUR
# Beyond its reach the slow average is held to this many fast ones, so that it ends with its cause.
_LINGER = 2.0
_FORESEEN = 2.5  # the value counts up to this many times the other views, so that a foreseen peak is none
_SECOND_OPINION = 0.23  # the share of the second furthest view in the verdict
_CLIP = 1.1  # reaches; a residual beyond them teaches as if it were there

_BAND = 4.0  # deviations
_MEAN_SAMPLES = 60.0
_VARIANCE_SAMPLES = 4000.0
_VARIANCE_CLIP = 16.0  # deviations

_BLOCK = 32.0  # samples
_SHORT_BLOCK = 4.0  # samples, where they are hours apart
_SHORT_BLOCK_SECONDS = 3.0 * HOUR
_POWER = 24
_MEMORY = 460.0  # blocks
_CAP = 4.8
_PAGED_CAP = 1.1  # so that the fourth outage pages like the first
_OFTEN_PAGED_CAP = 2.0  # what pages again within so many blocks is more likely a habit
_OFTEN = 24.0
_ONE_OUTAGE = 1.5 * HOUR  # even a short one may fall into two blocks
_UNCAPPED = 1e6
_REVIEW = 1.4  # a young reach is cut back to this many times the peaks of the later half of its life
_YOUNG_BLOCKS = 64.0  # or a week, since those of a fast series all touch its first day
_MODE_REVIEW_EVERY = 64.0  # blocks
_REVIEW_EVERY = 256.0  # blocks once it is older, so that an incident dulls a series for weeks and not for years
_LEAST_REACH = 0.04  # of the residual's, for a view that has hardly moved
_QUANTUM = 0.75  # of the value's least step is added to a reach, so that 2 errors after 1 are no record
_STEPS_OF_A_QUANTUM = 8
_WILD = 200.0  # times the typical step
_CONDITIONAL_BLOCKS = 26  # a day, so that a nightly job is in the reach
_CONDITIONAL_GAIN = 0.5

RESIDUALS = np.dtype(
    [
        ("mean", "f8"),
        ("variance", "f8"),
        ("block_start", "f8"),
        ("paged_since", "f8"),  # the end of the first of the latest blocks that paged
        ("views", "f4", VIEWS),  # of the latest value
        ("gain", "f4", VIEWS),  # turns a view into reaches
        ("peak", "f4", VIEWS),  # in this block
        ("reach", "f4", VIEWS),
        ("recent", "f4", VIEWS),  # the highest peak since the reaches were last reviewed
        ("fast", "f4"),
        ("next_fast", "f4"),  # once the latest value is learned
        ("slow", "f4"),
        ("fast_rate", "f4"),
        ("slow_rate", "f4"),
        ("quantum", "f4"),  # the least step that the value has made
        ("warm_up_steps", "f4", 2),  # the largest, and the sum of their logarithms
        ("samples", "u4"),
        ("in_block", "u4"),
        ("blocks", "u4"),
        ("paged_block", "u4"),  # the latest, or 0
        ("steps", "u1"),
        ("paged", "?"),  # in this block
        ("adapting", "u1"),  # blocks since a new level was accepted, while they still bring surprises
    ],
    align=True,
)


@kernel
def is_ready(model: Record) -> bool:
    return bool(model.samples >= WARM_UP)


@kernel
def limit(model: Record, view: int) -> float:
    """The most that one sample may teach."""
    return float(_CLIP * model.reach[view]) if is_ready(model) else math.inf


@kernel
def band(model: Record) -> float:
    """The usual distance from the expected value."""
    return float(min(model.reach[RESIDUAL], _BAND * math.sqrt(model.variance)))


@kernel
def look(model: Record, residual: float, deviation: float) -> None:
    """Set the views that need nothing but the series itself, with the averages as this residual would leave them."""
    model.next_fast, slow = _averages(model, residual)
    model.views[RESIDUAL], model.views[LEAP], model.views[VALUE] = residual, residual - model.fast, deviation
    model.views[LASTING] = slow


@kernel
def _averages(model: Record, residual: float) -> tuple[float, float]:
    bound = limit(model, RESIDUAL)
    residual = min(max(residual, -bound), bound)
    fast = model.fast + (residual - model.fast) * model.fast_rate
    slow = model.slow + (residual - model.slow) * model.slow_rate
    usual = limit(model, LASTING) / 2
    return fast, min(max(slow, min(_LINGER * fast, -usual)), max(_LINGER * fast, usual))


@kernel
def score(model: Record) -> tuple[float, float]:
    """The furthest view in reaches, and the squared distance from the Gaussian's mean in deviations."""
    furthest = second = 0.0
    for view in range(VIEWS):
        reaches = abs(model.views[view]) * model.gain[view]
        reaches = min(reaches, _FORESEEN * furthest) if view == VALUE else reaches
        furthest, second = max(furthest, reaches), max(second, min(furthest, reaches))
    furthest += _SECOND_OPINION * (second - furthest)
    if model.variance <= 0:
        return furthest, 0.0
    return furthest, -2 * gaussian.log_density(model.views[RESIDUAL], model.mean, model.variance)


@kernel
def follow(model: Record) -> None:
    """Keep the averages as the last look left them. They tell of the present, and are no part of what is normal."""
    model.fast, model.slow = flushed(model.next_fast), flushed(model.views[LASTING])


@kernel
def learn(model: Record, step: float, urgent: bool) -> None:
    """Learn the views that were last looked at. `step` is how far the value moved. What pages teaches least."""
    residual, bound = model.views[RESIDUAL], limit(model, RESIDUAL)
    follow(model)
    model.samples = min(model.samples + 1, 1 << 31)
    model.in_block += 1
    young = 1 / model.samples
    for view in range(VIEWS):
        model.peak[view] = max(model.peak[view], abs(model.views[view]))
    # Two rates: the mean follows what the regressors keep missing, while the variance must remember rare spikes.
    square = (residual - model.mean) ** 2
    if model.variance > 0:
        square = min(square, model.variance * _VARIANCE_CLIP**2 * (1 + 100 * young))
    model.paged |= urgent
    model.variance += (square - model.variance) * max(young, 1 / _VARIANCE_SAMPLES)
    model.mean = flushed(model.mean + (min(max(residual, -bound), bound) - model.mean) / _MEAN_SAMPLES)
    if step > 0:
        model.quantum = min(model.quantum, step) if model.steps else step
        model.steps = min(model.steps + 1, 255)
        if model.samples <= WARM_UP:
            model.warm_up_steps[0] = max(model.warm_up_steps[0], step)
            model.warm_up_steps[1] += math.log(step)


@kernel
def is_false_start(model: Record) -> bool:
    """The warm-up has just ended, and held a reading so wild that it is in every average."""
    if model.samples != WARM_UP or model.steps == 0:
        return False
    return bool(model.warm_up_steps[0] > _WILD * math.exp(model.warm_up_steps[1] / model.steps))


@kernel
def keep_pace(model: Record, cadence: float) -> None:
    """The averages span so many samples, but not longer than so many hours."""
    model.fast_rate = min(max(cadence / _FAST_SECONDS, 1 / _FAST_SAMPLES), 0.7)
    model.slow_rate = min(max(cadence / _SLOW_SECONDS, 1 / _SLOW_SAMPLES), 0.35)


@kernel
def block_is_over(model: Record, time: float, age: float) -> bool:
    seconds = abs(time - model.block_start)
    if model.samples <= WARM_UP:
        return bool(model.samples % (WARM_UP // 2) == 0)
    if model.in_block >= _BLOCK:
        return bool(seconds >= tail_scale.block_seconds(age))
    return bool(model.in_block >= _SHORT_BLOCK and seconds >= _SHORT_BLOCK_SECONDS)


@kernel
def end_block(model: Record, time: float, age: float, level: float, partner_blocks: float) -> None:
    """Teach the reaches this block's peaks."""
    model.blocks += 1
    model.in_block, model.block_start = 0, time
    surprised = model.peak[RESIDUAL] * model.gain[RESIDUAL] > 1
    model.adapting = min(model.adapting + 1, 100) if model.adapting and surprised else 0
    cap = _cap(model, time)
    if model.paged:
        if model.blocks - model.paged_block > _OFTEN:
            model.paged_since = time
        model.paged, model.paged_block = False, model.blocks
    review = (
        model.blocks >= 4 and (model.blocks <= _YOUNG_BLOCKS or age < WEEK) and model.blocks & (model.blocks - 1) == 0
    )
    review |= model.blocks % _REVIEW_EVERY == 0
    for view in range(VIEWS):
        # A partner's first block is spent on finding the slope.
        blocks = partner_blocks - 1 if view == PARTNER else float(model.blocks)
        most = _UNCAPPED if view >= PARTNER and blocks <= _CONDITIONAL_BLOCKS else cap
        size = tail_scale.learn(model.reach[view], model.peak[view], blocks, _POWER, _MEMORY, most)
        model.recent[view], model.peak[view] = max(model.recent[view], model.peak[view]), 0
        # Modes go on being found, and what looked like noise before them must not count for ever.
        if review or (view == MODE and model.blocks % _MODE_REVIEW_EVERY == 0):
            size, model.recent[view] = min(size, _REVIEW * model.recent[view]), 0
        model.reach[view] = size if view == RESIDUAL else max(size, _LEAST_REACH * model.reach[RESIDUAL])
        _set_gain(model, view, blocks, level)


@kernel
def _cap(model: Record, time: float) -> float:
    """The most reaches that the peak of this block counts for."""
    if model.adapting:
        return float(_CAP * (2.0 * model.adapting) ** 2)
    if not model.paged:
        return _CAP
    often = model.blocks - model.paged_block <= _OFTEN and time - model.paged_since > _ONE_OUTAGE
    return _OFTEN_PAGED_CAP if often else _PAGED_CAP


@kernel
def _set_gain(model: Record, view: int, blocks: float, level: float) -> None:
    size = float(model.reach[view])
    # The partner and the modes get a say only where they explain much that time does not.
    if view >= PARTNER and (blocks < _CONDITIONAL_BLOCKS or size >= _CONDITIONAL_GAIN * model.reach[RESIDUAL]):
        model.gain[view] = 0
        return
    if model.steps >= _STEPS_OF_A_QUANTUM:
        size += _QUANTUM * model.quantum * (0.1 if view == LASTING else 1.0)
    rounding = 1e-14 * abs(level) + 1e-30
    model.gain[view] = _WEIGHTS[view] / (size * tail_scale.margin(blocks) + rounding)


@kernel
def start_over(model: Record, time: float) -> None:
    """A new level has been accepted: what led up to it says nothing of the noise around it."""
    model.fast = model.slow = model.mean = model.in_block = 0
    model.block_start, model.adapting = time, 1
    for view in range(VIEWS):
        model.peak[view] = 0
