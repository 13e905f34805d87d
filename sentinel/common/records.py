"""Names for structured arrays, whose rows refer to each other by number."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]
# One of the rows. Kernels reach its fields as attributes, which numpy's types cannot express.
Record: TypeAlias = Any

NOBODY = -1  # in place of a row number


def offset_of(dtype: np.dtype[Any], field: str) -> int:
    assert dtype.fields
    return int(dtype.fields[field][1])
