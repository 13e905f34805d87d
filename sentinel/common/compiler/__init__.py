"""Compiles a kernel, with all that it calls, into one object file.

Left to itself, numba optimises each function and turns it into machine code, and does both again inside every
caller. Here it only translates each function into LLVM's language, and LLVM runs once, on the whole.
"""

import gc
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import llvmlite.binding as llvm

from sentinel.common.compiler import shortcuts
from sentinel.common.compiler.translation import translate

shortcuts.install()


def compile_kernel(kernel: Callable[..., Any], arguments: tuple[Any, ...], name: str) -> bytes:
    """An object file that exports `name`, a function of CPython's whose one argument is a tuple like `arguments`."""
    gc.disable()
    try:
        modules, entry = translate(kernel, arguments)
        with ThreadPoolExecutor(1) as thread:  # so that this one can handle signals meanwhile
            return thread.submit(_optimise, _link(modules, entry, name)).result()
    finally:
        gc.freeze()  # numba keeps most of its million objects, and each collection would go through them
        gc.enable()


def _link(texts: list[str], entry: str, name: str) -> Any:
    modules = deque(map(llvm.parse_assembly, texts))
    while len(modules) > 1:  # in pairs, since each step costs as much as both parts
        modules[0].link_in(modules[1])
        modules.rotate(-1)
        modules.popleft()
    [whole] = modules
    for each in (*whole.functions, *whole.global_variables):
        if each.name == entry:
            each.name = name
        elif not each.is_declaration:
            each.linkage = "internal"
    whole.verify()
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
