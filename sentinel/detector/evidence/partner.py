"""Regresses a series on the one other series of its entity that moves most like it.

Comparing every pair would cost the square of the entity's width. Instead each series keeps a small random
projection of its history, and now and then holds it against a few others: their cosine is their correlation.
"""

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel, summing_kernel
from sentinel.common.records import Record
from sentinel.common.units import MINUTE

_SIGNATURE = 16  # unrelated series reach a cosine of 0.9 about once in a million pairs
_MOMENT = 2 * MINUTE  # samples within one of these count as simultaneous
_SIGNATURE_FADE = 0.99  # per block
_MOST_UNEXPLAINED = 0.2
_MEMORY = 2000.0  # samples

PARTNER = np.dtype(
    [
        ("covariance", "f8"),
        ("variance", "f8"),  # the partner's
        ("signature", "f4", _SIGNATURE),
        ("samples", "f4"),  # with this partner
        ("blocks", "f4"),
        ("slot", "i4"),  # the partner's row plus one; 0 for none
        ("cursor", "i4"),  # the next row to try, plus one
        ("heard", "?"),  # in this block
    ],
    align=True,
)


@kernel
def projection(time: float) -> tuple[int, float]:
    """Where in a signature, and with which sign, a deviation at this time is added."""
    bits = np.uint64(int(time // _MOMENT) & 0xFFFFFFFF) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return int(bits >> np.uint64(33)) % _SIGNATURE, 1.0 if bits >> np.uint64(63) else -1.0


@kernel
def predict(partner: Record, other: float) -> float:
    """The series' deviation from its level, given the partner's from its own."""
    return float(other * partner.covariance / partner.variance) if partner.variance > 0 else 0.0


@kernel
def learn(partner: Record, deviation: float, other: float) -> None:
    partner.samples = min(partner.samples + 1, _MEMORY)
    partner.covariance += (deviation * other - partner.covariance) / partner.samples
    partner.variance += (other * other - partner.variance) / partner.samples


@kernel
def end_block(partner: Record) -> None:
    # A block without the partner would teach that it is never wrong.
    partner.blocks, partner.heard = partner.blocks + 1 if partner.heard else 0, False
    for place in range(_SIGNATURE):
        partner.signature[place] *= _SIGNATURE_FADE


@summing_kernel
def unexplained(ours: NDArray[np.float32], theirs: NDArray[np.float32]) -> float:
    """One minus the squared correlation."""
    both = our_square = their_square = 0.0
    for place in range(_SIGNATURE):
        both += float(ours[place]) * theirs[place]
        our_square += float(ours[place]) ** 2
        their_square += float(theirs[place]) ** 2
    return 1 - both * both / (our_square * their_square) if our_square > 0 and their_square > 0 else 1.0


@kernel
def is_better(challenger: float, incumbent: float) -> bool:
    """Takes the share that each leaves unexplained. A change costs all that was learned, so it must be clear."""
    return challenger < min(incumbent / 3, _MOST_UNEXPLAINED)


@kernel
def choose(partner: Record, slot: int) -> None:
    partner.slot = slot + 1
    partner.samples = partner.blocks = partner.covariance = partner.variance = 0
