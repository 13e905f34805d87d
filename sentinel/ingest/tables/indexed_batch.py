"""A batch from a file, and the way back from its rows to the file's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.samples import Batch

UNUSED = -1


class IndexedBatch(NamedTuple):
    """Over all the batches of a history, each input row is listed exactly once."""

    batch: Batch
    rows: NDArray[np.int64]  # input rows, counted from 0
    places: NDArray[np.int64]  # the batch row that each went into; UNUSED if it has no time or no series
    progress: float  # the share of the history that is given with this batch
    repeated: int = 0  # values left out of the batch, as their series already had one at that time
    has_identifiers: bool = False  # and clocks among its series, which the daemon would leave out
    left_out: frozenset[str] = frozenset()  # the columns that the reader itself took for such
