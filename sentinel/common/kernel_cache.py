"""Keeps the kernels' machine code on disk, and loads it without importing numba, which takes half a second."""

import ctypes
import hashlib
import logging
import os
import re
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import platformdirs

from sentinel.common.activity import busy_with
from sentinel.common.atomic_write import replacing_bytes

log = logging.getLogger(__name__)

ENTRY = "entry"  # the one function that an object file exports
_CALL = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_sources: dict[str, tuple[bytes, list[str]]] = {}  # by module: its text, and the project's modules that it imports
_lock = threading.Lock()


def note_source(name: str) -> None:
    """Read a module as it is imported, and all that it imports: by the time of compiling, an upgrade may have come."""
    if name not in _sources and (path := getattr(sys.modules.get(name), "__file__", None)):
        text, imported = Path(path).read_bytes(), []
        for package, names in re.findall(r"\nfrom (sentinel[\w.]*) import (\([^)]*|.*)", text.decode()):
            imported += [package, *(f"{package}.{word}" for word in re.findall(r"\w+", names))]
        _sources[name] = text, [each for each in imported if each in sys.modules and each != __name__]
        for each in _sources[name][1]:
            note_source(each)


def entry_of(kernel: Callable[..., Any], arguments: tuple[Any, ...], types: tuple[Any, ...]) -> Callable[..., Any]:
    """The machine code for arguments of these types, as a function of CPython's: it takes self, args and kwargs."""
    with _lock:
        digest = hashlib.sha256(_toolchain())
        digest.update(repr(types).encode())
        for name in sorted(_imported_by(kernel.__module__, set())):
            digest.update(_sources[name][0])
        folder = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("sentinel"))
        path = folder / f"{kernel.__module__}.{kernel.__name__}-{digest.hexdigest()[:24]}"
        return _load(_read(path) or _compile(kernel, arguments, path))


def _imported_by(name: str, found: set[str]) -> set[str]:
    if name in _sources and name not in found:
        found.add(name)
        for each in _sources[name][1]:
            _imported_by(each, found)
    return found


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return code if _checksum(path, code) == checksum else None


def _checksum(path: Path, code: bytes) -> bytes:
    """With the name: containers that share the folder have one process id, and so write to each other's drafts."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _compile(kernel: Callable[..., Any], arguments: tuple[Any, ...], path: Path) -> bytes:
    with busy_with("compiling the models, as only the first start must"):
        from sentinel.common.compiler import compile_kernel

        code = compile_kernel(kernel, arguments, ENTRY)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing_bytes(path, sync=False) as file:
            file.write(_checksum(path, code) + code)
    except OSError as error:
        _warn_once(path.parent, error.strerror)
    return code


@cache
def _warn_once(folder: Path, cause: str) -> None:
    log.warning("cannot write to %s (%s), so every start must compile; NUMBA_CACHE_DIR names another", folder, cause)


@cache
def _numba_folder() -> Path:
    spec = PathFinder.find_spec("numba")
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def _toolchain() -> bytes:
    """All but the kernel itself that its machine code depends on."""
    import llvmlite.binding as llvm
    import numpy

    versions = sys.version, numpy.__version__, llvm.llvm_version_info
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    files = _numba_folder() / "_version.py", Path(__file__), *sorted(Path(__file__).with_name("compiler").glob("*.py"))
    return repr((versions, processor)).encode() + b"".join(file.read_bytes() for file in files)


@cache
def _linker() -> tuple[Any, dict[str, int], list[Any]]:
    """With the C functions through which numba's code reads Python's objects, and a list of all that is loaded."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    spec = PathFinder.find_spec("numba._helperlib", [str(_numba_folder())])
    assert spec
    helpers = {f"numba_{name}": address for name, address in module_from_spec(spec).c_helpers.items()}
    # The default linker maps code and constants one by one, and aborts if a large array has come to lie between them.
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True), helpers, []


def _load(code: bytes) -> Callable[..., Any]:
    import llvmlite.binding as llvm

    linker, helpers, loaded = _linker()
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(ENTRY)
    for name, address in helpers.items():
        if name.encode() in code:
            library.import_symbol(name, address)
    loaded.append(library.link(linker, str(len(loaded))))
    return _CALL(loaded[-1][ENTRY])
