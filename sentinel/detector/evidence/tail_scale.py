"""How far a quantity reaches in normal times: a fading power mean of the peaks of its blocks of samples.

A high power makes it nearly the record, a low one nearly the usual peak. Either way, whatever the distribution,
at most one block in k**power peaks beyond k times the reach. That is what keeps heavy tails from paging.
"""

import math

from sentinel.common.kernel import kernel
from sentinel.common.units import HOUR

ACCEPT_AFTER = 6 * HOUR  # what holds this long is the new normal

_FREEZE = 3.0
_YOUTH = 10.0  # blocks; until then a large peak is more likely the series' nature than an incident
_DOUBT = 2.0  # the margin on a young reach is this, divided by its blocks
_FIRST_PEAK = 1 / 16  # what a quantity that never moved learns from its first move


@kernel
def learn(reach: float, peak: float, blocks: float, power: float, memory: float, cap: float) -> float:
    """The reach after its `blocks`th peak. A peak counts as at most `cap` reaches, so an incident teaches little.

    >>> reach = 0.0
    >>> for block in range(1, 200):
    ...     reach = learn(reach, 1e9 if block == 100 else 2.0, block, power=4, memory=200, cap=3)
    >>> round(reach, 1)
    2.3
    """
    if blocks <= 1:
        return peak
    rate = max(1 / blocks, 1 / memory)
    if reach <= 0:
        return float(peak * min(1, max(_FIRST_PEAK, _YOUTH / blocks)) * rate ** (1 / power))
    ratio = peak / reach
    ratio = ratio if ratio <= cap else min(ratio, cap * math.exp(_YOUTH / blocks))
    return float(reach * (1 - rate + rate * ratio**power) ** (1 / power))


@kernel
def margin(blocks: float) -> float:
    """A young reach has not seen much, and is widened by this factor."""
    return 1 + _DOUBT / blocks


@kernel
def freezing(blocks: float) -> float:
    """Beyond this many reaches an episode holds its block open, so that it teaches once and not hour after hour."""
    return _FREEZE * (1 + 20 / (blocks + 1))


@kernel
def block_seconds(age: float) -> float:
    """Blocks last an hour, so that the rate of sampling does not set the rate of alerts; less at first, to learn."""
    return min(HOUR, age / 8)
