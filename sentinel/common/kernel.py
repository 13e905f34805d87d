"""The decorator that compiles a function with numba and caches it on disk."""

import functools
import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.extending import overload

F = TypeVar("F", bound=Callable[..., Any])


_CACHE = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("sentinel"))
_LIBERTIES = ("arcp", "contract", "nsz")  # change only the last digit, and keep NaN and infinity
_BLAS = "scipy.linalg.cython_blas"

# No kernel uses BLAS, and numba's look for it would import much of SciPy: a fifth of a short command's time.
if _BLAS not in sys.modules:
    sys.modules[_BLAS] = cast(ModuleType, None)
    importlib.import_module("numba.np.arraymath")
    del sys.modules[_BLAS]


def kernel(function: F, *liberties: str) -> F:
    """Compile `function` on its first call. Division by zero gives inf or NaN, as in numpy.

    A kernel cannot allocate or return arrays: it goes without reference counts, which cost more than the models do.
    """
    # numba checks only a kernel's own file for changes, yet compiles in whatever the kernel calls.
    sources = _sources(inspect.getmodule(function), {})
    digest = hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()
    numba.config.CACHE_DIR = str(_CACHE / digest[:16])
    options = {"error_model": "numpy", "forceinline": True, "_nrt": False, "fastmath": {*_LIBERTIES, *liberties}}
    compiled = numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **options)(function)

    @functools.wraps(function)
    def from_python(*arguments: Any, **named: Any) -> Any:
        return compiled(*arguments, **named)

    # Another kernel gets a copy without an entry from Python or a file of its own, which are half of the compiling.
    overload(from_python, jit_options=options, strict=False)(lambda *_: function)
    return cast(F, from_python)


def summing_kernel(function: F) -> F:
    """For one whose sums may be taken in any order, and so several terms at once."""
    return kernel(function, "reassoc")


def _sources(module: ModuleType | None, found: dict[str, bytes]) -> dict[str, bytes]:
    """The source of a module, and of the project's modules that it imports."""
    if module and module.__name__.startswith("sentinel.") and module.__name__ not in found:
        found[module.__name__] = Path(inspect.getfile(module)).read_bytes()
        for value in vars(module).values():
            if inspect.ismodule(value) or callable(value):
                _sources(inspect.getmodule(value), found)
    return found


@kernel
def flushed(average: float) -> float:
    """An average that fades for ever becomes a subnormal number, on which processors are many times slower."""
    return average if abs(average) > 1e-36 else 0.0
