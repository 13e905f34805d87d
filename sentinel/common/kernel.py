"""The decorator that runs a function as machine code."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from sentinel.common import kernel_cache

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F, *liberties: str) -> F:
    """Compile `function` when it first meets a set of types. Division by zero gives inf or NaN, as in numpy.

    A kernel returns only numbers and tuples, and cannot allocate arrays: it goes without reference counts, which cost
    more than the models do.
    """
    kernel_cache.note_source(function.__module__)
    entries: dict[tuple[Any, ...], Callable[..., Any]] = {}

    @functools.wraps(function)
    def from_python(*arguments: Any, **named: Any) -> Any:
        if named:
            arguments = inspect.signature(function).bind(*arguments, **named).args
        types = _types_of(arguments)
        if (entry := entries.get(types)) is None:
            entry = entries[types] = kernel_cache.entry_of(from_python, arguments, types)
        return entry(None, (arguments,), None)

    vars(from_python)["liberties"] = liberties
    return cast(F, from_python)


def summing_kernel(function: F) -> F:
    """For one whose sums may be taken in any order, and so several terms at once."""
    return kernel(function, "reassoc")


def _types_of(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """All about the values that machine code takes for granted."""
    types: list[Any] = []
    for value in values:
        if isinstance(value, np.ndarray):
            flags = value.flags
            types.append((value.dtype, value.ndim, flags.c_contiguous or -flags.f_contiguous, flags.writeable))
        elif isinstance(value, np.generic):
            types.append((value.dtype,))
        elif isinstance(value, tuple):
            types.append((type(value), _types_of(value)))
        else:
            types.append(type(value))
    return tuple(types)


def prefetch_line(address: int) -> None:
    """In a kernel, the processor's instruction to fetch that line of memory."""


@kernel
def flushed(average: float) -> float:
    """An average that fades for ever becomes a subnormal number, on which processors are many times slower."""
    return average if abs(average) > 1e-36 else 0.0
