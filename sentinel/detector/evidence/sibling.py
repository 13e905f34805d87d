"""Regresses a series on the one other series of its entity that moves most like it.

Comparing every pair would cost the square of the entity's width. Instead each series keeps a small random
projection of its past, and now and then holds it against a few others: their cosine is their correlation.
"""

import numpy as np

from sentinel.common.kernel import kernel, summing_kernel
from sentinel.common.records import Record, Rows
from sentinel.detector.evidence import relation

_SIGNATURE = 16
_MEMORY = 1000.0  # checks: half a week

SIBLING = np.dtype(
    [
        ("mean", "f8"),
        ("other_mean", "f8"),
        ("covariance", "f8"),
        ("other_variance", "f8"),
        ("relation", relation.RELATION),
        ("slot", "i4"),  # the sibling's row plus one; 0 for none
        ("cursor", "i4"),  # the next row to try, plus one
        ("signature", "f4", _SIGNATURE),
    ],
    align=True,
)


@kernel
def projection(period: int) -> tuple[int, float]:
    """Where in a signature, and with which sign, a deviation in this period is added."""
    bits = np.uint64(period & 0xFFFFFFFF) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return int(bits >> np.uint64(33)) % _SIGNATURE, 1.0 if bits >> np.uint64(63) else -1.0


@kernel
def sign(sibling: Record, place: int, deviation: float) -> None:
    sibling.signature[place] = sibling.signature[place] * (1 - _SIGNATURE / _MEMORY) + deviation


@kernel
def predict(sibling: Record, other: float) -> float:
    slope = sibling.covariance / sibling.other_variance if sibling.other_variance > 0 else 0.0
    return float(sibling.mean + slope * (other - sibling.other_mean))


@kernel
def learn(sibling: Record, value: float, other: float) -> None:
    rate = 1 / min(sibling.relation.checks, _MEMORY)
    gap, other_gap = value - sibling.mean, other - sibling.other_mean
    sibling.mean += rate * gap
    sibling.other_mean += rate * other_gap
    sibling.covariance = (1 - rate) * (sibling.covariance + rate * gap * other_gap)
    sibling.other_variance = (1 - rate) * (sibling.other_variance + rate * other_gap * other_gap)


@summing_kernel
def unexplained(ours: Rows, theirs: Rows) -> float:
    """One minus the squared correlation of two signatures."""
    both = our_square = their_square = 0.0
    for place in range(_SIGNATURE):
        both += np.float64(ours[place]) * theirs[place]
        our_square += np.float64(ours[place]) ** 2
        their_square += np.float64(theirs[place]) ** 2
    return 1 - both * both / (our_square * their_square) if our_square > 0 and their_square > 0 else 1.0


@kernel
def choose(sibling: Record, slot: int) -> None:
    sibling.slot = slot + 1
    relation.forget(sibling.relation)
