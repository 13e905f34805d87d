"""The tails of several residuals: the median peak of a block of samples, and the highest peaks of two weeks.

Real residuals are not Gaussian. How often one has been this large says more than how many deviations it is.
"""

from typing import Any

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import HOUR
from sentinel.detector import robust

_KEPT = 12  # peaks
_FIRST_BLOCK = 12  # samples
_LONGEST_BLOCK = 12 * HOUR


def record_type(residuals: int, ranked: int) -> np.dtype[Any]:
    """Only the first `ranked` residuals keep their highest peaks."""
    return np.dtype(
        [
            ("block_start", "f8"),
            ("peak", "f4", residuals),  # in this block
            ("typical", "f4", residuals),
            ("in_block", "f4"),
            ("blocks", "u4"),
            ("previous", "f4", residuals),  # the peak of the block before
            ("highest", "u2", (ranked, _KEPT)),
            ("highest_block", "u2", (ranked, _KEPT)),
        ],
        align=True,
    )


@kernel
def rank(tails: Record, residual: int, size: float, resolution: float) -> tuple[float, float]:
    """How many of the highest peaks were as large as this, counted softly; and the highest of them."""
    count, record, per_size = 0.0, 0.0, 1 / (size + resolution)
    for at in range(_KEPT):
        peak = robust.unpack(tails.highest[residual, at])
        ratio = min((peak + resolution) * per_size, 1e6)
        sixth = (ratio * ratio * ratio) ** 2
        count += sixth / (1 + sixth)
        record = max(record, peak)
    return count, record


@kernel
def phase_out(tails: Record, residual: int, p: Record) -> None:
    """The peaks so far are forgotten when as many blocks have passed again."""
    for at in range(_KEPT):
        tails.highest_block[residual, at] = (2 * tails.blocks - int(p.tail_blocks)) & 0xFFFF


@kernel
def block_is_over(tails: Record, time: float, is_calm: bool, p: Record) -> bool:
    """The first blocks are short and double in length, so that there is soon something to go by.

    The others wait for a calm, or an excursion would be held to its own peak as the record.
    """
    if tails.blocks < 12 and tails.in_block >= _FIRST_BLOCK << max(int(tails.blocks) - 1, 0):
        return True
    seconds = abs(time - tails.block_start)
    return bool(seconds >= HOUR and ((tails.in_block >= p.block_samples and is_calm) or seconds >= _LONGEST_BLOCK))


@kernel
def end_block(tails: Record, time: float, resolution: float, p: Record) -> None:
    tails.blocks += 1
    tails.block_start, tails.in_block = time, 0
    for residual in range(len(tails.highest)):
        peak, lowest = tails.peak[residual], 0
        for at in range(_KEPT):
            if (tails.blocks - tails.highest_block[residual, at]) & 0xFFFF > p.tail_blocks:
                tails.highest[residual, at] = 0
            lowest = at if tails.highest[residual, at] < tails.highest[residual, lowest] else lowest
        # Only a rise counts, so that one long incident is not taken for many.
        if peak > tails.previous[residual] and robust.pack(peak) > tails.highest[residual, lowest]:
            tails.highest[residual, lowest] = robust.pack(peak)
            tails.highest_block[residual, lowest] = tails.blocks & 0xFFFF
    for residual in range(len(tails.peak)):
        peak = tails.peak[residual]
        tails.typical[residual] = robust.track_median(tails.typical[residual], peak, tails.blocks, resolution)
        tails.previous[residual], tails.peak[residual] = peak, 0
