"""Has numba translate kernels into LLVM's language, and do nothing more."""

import functools
import importlib
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import (
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    ir_utils,
    registry,
    ssa,
    typed_passes,
    untyped_passes,
)
from numba.extending import lower_builtin, overload, type_callable, typeof_impl

from sentinel.common.kernel import prefetch_line

_LIBERTIES = ("arcp", "contract", "nsz")  # change only the last digit, and keep NaN and infinity
_BLAS = "scipy.linalg.cython_blas"

# No kernel uses BLAS, and numba's look for it would import much of SciPy.
if _BLAS not in sys.modules:
    sys.modules[_BLAS] = cast(ModuleType, None)
    importlib.import_module("numba.np.arraymath")
    del sys.modules[_BLAS]


class _Passes(compiler_machinery.PassManager):  # type: ignore[misc]
    """The rest of numba's passes and analyses serve closures, generators, array expressions and reference counts."""

    def run(self, state: Any) -> None:
        for each in (untyped_passes.TranslateByteCode, untyped_passes.FixupArgs, untyped_passes.GenericRewrites):
            each().run_pass(state)
        state.func_ir = ssa.reconstruct_ssa(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        typed_passes.NopythonTypeInference().run_pass(state)
        state.func_ir = typed_passes.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        for each in (typed_passes.NativeLowering, typed_passes.NoPythonBackend):
            each().run_pass(state)


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        return [_Passes("kernel")]


class _Translation(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The text of one function, and the others that it calls."""

    texts: tuple[str, ...] = ()

    def add_ir_module(self, module: Any) -> None:
        self.texts += (cgutils.normalize_ir_text(str(module)),)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _Translator(codegen.JITCPUCodegen):  # type: ignore[misc]
    _library_class = _Translation

    def set_env(self, name: str, environment: Any) -> None:
        """There is no machine code to set it in."""


TARGET, TYPING = registry.cpu_target.target_context, registry.cpu_target.typing_context
TARGET.refresh()  # builds numba's own runtime, which still needs its own code generator
TARGET._internal_codegen = _Translator("sentinel")


def translate(kernel: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[list[str], str]:
    """The modules that it takes to call the kernel from Python, and the name of the function to call."""
    types = (numba.typeof(arguments),)
    entry = numba.njit(nogil=True, **_options(()))(lambda arguments: kernel(*arguments))
    entry.compile(types)
    result = entry.overloads[types]
    # The entry checks that it has an environment, but reads it only to return a record.
    assert not result.environment.consts, "a kernel returns only numbers and tuples"
    environment = f'@"{result.fndesc.env_name}" = constant ptr inttoptr (i64 8 to ptr)'
    texts = [text for each in _called_by(result.library, {}) for text in each.texts]
    return [*texts, environment], result.fndesc.llvm_cpython_wrapper_name


def _called_by(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    if isinstance(library, _Translation) and library not in found:
        found[library] = None
        for callee in library._linking_libraries:
            _called_by(callee, found)
    return found


def _options(liberties: tuple[str, ...]) -> dict[str, Any]:
    fixed = {"error_model": "numpy", "forceinline": True, "_nrt": False, "no_cfunc_wrapper": True}
    return fixed | {"fastmath": {*_LIBERTIES, *liberties}, "pipeline_class": _Pipeline}


@typeof_impl.register(FunctionType)  # type: ignore[untyped-decorator]
@functools.cache
def _declare(function: Any, _: Any) -> None:
    """Numba comes here before it looks a function up, so a kernel can be declared when it is first called."""
    if hasattr(function, "liberties"):
        overload(function, jit_options=_options(function.liberties), strict=False)(lambda *_: function.__wrapped__)
        TYPING.refresh()


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
    for_reading, keep_close, of_data = map(cgutils.int32_t, (0, 3, 1))
    builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), for_reading, keep_close, of_data])
    return context.get_dummy_value()


type_callable(prefetch_line)(lambda _: lambda address: numba.types.void)
lower_builtin(prefetch_line, numba.types.Integer)(_prefetch)
