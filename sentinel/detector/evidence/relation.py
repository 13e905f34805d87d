"""What is left of a value once its sibling or its entity's mode is known, and how large that usually is."""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import DAY
from sentinel.detector.clock import PERIOD

_QUANTILE = 0.99
_SLOWEST_STEP = 0.03  # a relation that has changed for good is accepted within hours
_CHECKS_TO_TRUST = DAY / PERIOD  # so that a nightly job has been seen

RELATION = np.dtype([("residual", "f4"), ("scale", "f4"), ("excess", "f4"), ("checks", "f4")], align=True)


@kernel
def check(relation: Record, residual: float, typical_miss: float, width: float, resolution: float, p: Record) -> None:
    """Set `excess`, in usual sizes. It is 0 where the relation explains little that the forecast does not."""
    # It must hold twice, since the other series may not have reported their change yet.
    size, relation.residual = min(abs(residual), abs(relation.residual)), residual
    scale = max(relation.scale, resolution)
    is_useful = relation.checks >= _CHECKS_TO_TRUST and scale < p.relation_gain * typical_miss
    # It builds up over a quarter of an hour, and is measured in a tenth of the series' range at least.
    relation.excess = min(size / max(scale, width / 10), relation.excess + 1) if is_useful else 0
    relation.checks = min(relation.checks + 1, 1e6)
    step = max(20 / relation.checks, _SLOWEST_STEP)
    if relation.checks < _CHECKS_TO_TRUST / 2:  # from above, it would take weeks to come down
        factor = 1 + step / 8
        relation.scale = size if relation.scale == 0 else scale * (1 / factor + (size > scale) * (factor - 1 / factor))
    else:
        relation.scale = scale * (1 + step * ((size > scale) - (1 - _QUANTILE)))


@kernel
def forget(relation: Record) -> None:
    relation.residual = relation.scale = relation.excess = relation.checks = 0
