"""The arrays that the compiled loop works on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import Rows

Floats = NDArray[np.float64]
Integers = NDArray[np.int32]


class LoopArrays(NamedTuple):
    entities: Rows
    entity_evidence: Rows
    series: Rows
    series_models: Rows
    hourly_histories: Rows
    forecasts: Rows
    histories: Rows
    parameters: Rows
    network: Rows
    offsets: Floats
    windows: Rows
    holidays: Rows
    constants: Floats
    stack: Floats  # scratch for derived series
    taken: NDArray[np.uint32]  # scratch: the series that the current row renewed; unsigned indexes take no check
    scratch: Floats  # for medians
    features: Rows  # scratch: the evidence on one value
    examples: Rows  # filled with that evidence, for training; otherwise empty
