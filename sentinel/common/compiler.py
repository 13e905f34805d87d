"""Compiles a kernel, with all that it calls, into one object file.

Left to itself, numba optimises each function and turns it into machine code, and does both again inside every
caller. Here it only translates each function into LLVM's language, and LLVM runs once, on the whole.
"""

import functools
import gc
import importlib
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType, ModuleType
from typing import Any, cast

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils, codegen, compiler, compiler_machinery, registry, typed_passes, untyped_passes
from numba.core.typing.typeof import typeof_impl
from numba.extending import intrinsic, overload

from sentinel.common.kernel import prefetch_line

_LIBERTIES = ("arcp", "contract", "nsz")  # change only the last digit, and keep NaN and infinity
_BLAS = "scipy.linalg.cython_blas"
# The rest of numba's passes serve closures, generators, array expressions and reference counts.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)

# No kernel uses BLAS, and numba's look for it would import much of SciPy.
if _BLAS not in sys.modules:
    sys.modules[_BLAS] = cast(ModuleType, None)
    importlib.import_module("numba.np.arraymath")
    del sys.modules[_BLAS]


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler_machinery.PassManager("kernel")
        passes._ENFORCING = False
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]


class _Translation(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One function in LLVM's language, and the others that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _Translator(codegen.JITCPUCodegen):  # type: ignore[misc]
    _library_class = _Translation

    def set_env(self, name: str, environment: Any) -> None:
        pass


_target, _typing = registry.cpu_target.target_context, registry.cpu_target.typing_context
_target.refresh()
_target._internal_codegen = _Translator("sentinel")

_resolve = _typing.resolve_function_type
_resolve_once = functools.cache(lambda function, types: _resolve(function, types, {}))


def _resolve_call(function: Any, arguments: Any, named: Any) -> Any:
    """Numba would search all overloads for every `+` anew, in each round of its inference."""
    if named or not all(isinstance(each, numba.types.Type) for each in arguments):
        return _resolve(function, arguments, named)
    return _resolve_once(function, tuple(arguments))


_typing.resolve_function_type = _resolve_call


def _options(liberties: tuple[str, ...]) -> dict[str, Any]:
    fixed = {"error_model": "numpy", "forceinline": True, "_nrt": False, "no_cfunc_wrapper": True}
    return fixed | {"fastmath": {*_LIBERTIES, *liberties}, "pipeline_class": _Pipeline}


@typeof_impl.register(FunctionType)  # type: ignore[untyped-decorator]
@functools.cache
def _declare(function: Any, _: Any) -> None:
    """Numba comes here before it looks a function up, so a kernel can be declared when it is first called."""
    if hasattr(function, "liberties"):
        overload(function, jit_options=_options(function.liberties), strict=False)(lambda *_: function.__wrapped__)
        _typing.refresh()


def compile_kernel(kernel: Callable[..., Any], arguments: tuple[Any, ...], name: str) -> bytes:
    """An object file that exports `name`, a function of CPython's whose one argument is a tuple like `arguments`."""
    collects = gc.isenabled()
    gc.disable()
    try:
        types = (numba.typeof(arguments),)
        entry = numba.njit(nogil=True, **_options(()))(lambda arguments: kernel(*arguments))
        entry.compile(types)
        whole = _link(entry.overloads[types], name)
        with ThreadPoolExecutor(1) as thread:  # so that this one can handle signals meanwhile
            return thread.submit(_optimise, whole).result()
    finally:
        if collects:
            gc.enable()


def _called_by(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    if isinstance(library, _Translation) and library not in found:
        found[library] = None
        for callee in library._linking_libraries:
            _called_by(callee, found)
    return found


def _link(result: Any, name: str) -> Any:
    # The entry wants an environment, which holds only what it takes to return a record.
    assert not result.environment.consts, "a kernel returns only numbers and tuples"
    whole = llvm.parse_assembly(f'@"{result.fndesc.env_name}" = constant ptr inttoptr (i64 8 to ptr)')
    for library in _called_by(result.library, {}):
        whole.link_in(library._final_module, preserve=True)
    for each in (*whole.functions, *whole.global_variables):
        if each.name == result.fndesc.llvm_cpython_wrapper_name:
            each.name = name
        elif not each.is_declaration:
            each.linkage = "internal"
    return whole


def _optimise(whole: Any) -> bytes:
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=3, reloc="pic", codemodel="small"
    )
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = True
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(whole, builder)
    return bytes(machine.emit_object(whole))


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, address: Any = None) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for_reading, keep_close, of_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), for_reading, keep_close, of_data])
        return context.get_dummy_value()

    return numba.types.void(numba.types.intp), generate


overload(prefetch_line, jit_options=_options(()), strict=False)(lambda *_: lambda address: _prefetch(address))
