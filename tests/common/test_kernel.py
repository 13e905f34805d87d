import os
import subprocess
import sys
import textwrap
import types
from typing import NamedTuple

import numpy as np
import pytest

from sentinel.common import kernel_cache
from sentinel.common.kernel import kernel

ROW = np.dtype([("count", "i4"), ("level", "f8")])


class Span(NamedTuple):
    low: float
    high: float


@kernel
def corner(table):
    return table[0, 1] + 10 * table[1, 0]


@kernel
def widened(span, row, by=1.0):
    row.count += 1
    return Span(span.low - by * row.level, span.high + by * row.level)


def test_each_type_and_layout_gets_code_of_its_own():
    table = np.arange(12.0).reshape(3, 4)
    for each in (table, table.T, table[:, ::2], table.astype("i2"), np.broadcast_to(table, (3, 4)), table):
        assert corner(each) == corner.__wrapped__(each)


def test_a_kernel_takes_records_tuples_defaults_and_keywords():
    rows = np.array([(0, 2.0)], ROW)
    assert widened(Span(0.0, 1.0), rows[0]) == Span(-2.0, 3.0)
    assert widened(Span(0.0, 1.0), rows[0], by=2.0).high == 5.0
    assert rows["count"][0] == 2


def test_a_call_leaks_no_reference():
    table = np.ones((2, 2))
    corner(table)
    before = sys.getrefcount(table)
    result = corner(table)
    assert (sys.getrefcount(table), sys.getrefcount(result)) == (before, 2)


def test_the_cache_spares_the_compiler_and_survives_damage_and_a_folder_that_cannot_be_made(tmp_path):
    script = "from sentinel.common.kernel import *; import sys; print(flushed(2.0), 'numba' in sys.modules)"

    def run(folder):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
        done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True, check=True)
        return done.stdout + done.stderr

    assert [run(tmp_path), run(tmp_path)] == ["2.0 True\n", "2.0 False\n"]
    [stored] = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert run(tmp_path) == "2.0 True\n"
    assert run(stored / "below-a-file").startswith("2.0 True\ncannot write to")


def test_code_under_another_kernels_name_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def double(number):
        return 2 * number

    def triple(number):
        return 3 * number

    assert (kernel(double)(1), kernel(triple)(1)) == (2, 3)
    of_double, of_triple = sorted(tmp_path.iterdir())
    of_triple.write_bytes(of_double.read_bytes())
    assert kernel(triple)(1) == 3


def test_a_kernel_is_loaded_when_the_free_pages_lie_gigabytes_apart():
    script = """
        import mmap
        from sentinel.common.kernel import flushed, kernel
        flushed(1.0)
        reserve = lambda size: mmap.mmap(-1, size, mmap.MAP_PRIVATE, prot=0)
        first, between = [reserve(mmap.PAGESIZE) for _ in range(6)], reserve(6 << 30)
        in_other_gaps = [reserve(mmap.PAGESIZE) for _ in range(20_000)]
        for page in first:
            page.close()
            print(kernel(flushed.__wrapped__)(2.0))
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("2.0\n" * 6, "")


@pytest.mark.parametrize("line", ["from sentinel.sizes import SIZE", "from sentinel import (\n    sizes,\n)"])
def test_a_change_to_a_constant_of_another_module_compiles_the_kernel_again(line, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    value = "SIZE" if "SIZE" in line else "sizes.SIZE"
    user = f"from sentinel.common.kernel import kernel\n{line}\n@kernel\ndef size():\n    return {value}\n"
    for size in (1, 2):
        monkeypatch.setattr(kernel_cache, "_sources", {})
        for name, text in (("sizes", f"SIZE = {size}"), ("user", user)):
            module, path = types.ModuleType(f"sentinel.{name}"), tmp_path / f"{name}.py"
            module.__file__ = str(path)
            path.write_text(text)
            monkeypatch.setitem(sys.modules, module.__name__, module)
            exec(compile(text, path, "exec"), vars(module))
        assert module.size() == size


GRID = np.dtype([("flag", "?"), ("line", "f4", 3), ("cells", "i2", (2, 3))], align=True)


@kernel
def shuffled(grids, values, at):
    grid = grids[at]
    grid.line[at] = max(values[at], grid.cells[1, at], 2)
    grid.cells[at][0] = min(len(grid.line), grid.cells.size)
    values[at] = grid.line[::-1][0] + grid.cells.shape[0]
    return min(values[0], values[1]), max(values[1], values[0])


@pytest.mark.parametrize("at", [0, 1, -1, -2, np.uint8(1)])
@pytest.mark.parametrize("step", [1, 2])
def test_the_compilers_shortcuts_do_as_python_does(at, step):
    results = []
    for function in (shuffled, shuffled.__wrapped__):
        grids, values = np.zeros(2, GRID).view(np.recarray), np.array([np.nan, 7, 1, 9, 4, 3])[::step]
        grids.cells = np.arange(12).reshape(2, 2, 3)
        results.append([function(grids, values, at), grids.line, grids.cells, values])
    np.testing.assert_equal(*results)
