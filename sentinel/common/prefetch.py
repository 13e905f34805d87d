"""Asks the processor for memory before it is needed. A hint: it changes no result, and no address can fault."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sentinel.common.kernel import kernel

_CACHE_LINE = 64


@kernel
def prefetch(rows: Any, row: int, first: int, end: int) -> None:
    """Those bytes of a row of an array."""
    start = np.int64(rows.ctypes.data) + row * rows.itemsize
    for line in range((start + first) // _CACHE_LINE, (start + end - 1) // _CACHE_LINE + 1):
        _prefetch_line(line * _CACHE_LINE)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(_: Any, address: Any = None) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for_reading, keep_close, of_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), for_reading, keep_close, of_data])
        return context.get_dummy_value()

    return types.void(types.intp), generate
