"""The arrays that the compiled loop works on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import Rows

Floats = NDArray[np.float64]
Integers = NDArray[np.int32]


class LoopArrays(NamedTuple):
    entities: Rows
    entity_models: Rows
    series: Rows
    models: Rows
    profiles: Rows
    forecasts: Rows
    histories: Rows
    offsets: Floats
    windows: Rows
    constants: Floats
    stack: Floats  # scratch for derived series
    taken: Integers  # scratch: the series that the current row renewed
