import random

import numpy as np
import pytest

from sentinel.ingest.tables import source as source_module
from sentinel.ingest.tables import table as table_module
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.plain_numbers import read_plain
from sentinel.ingest.tables.source import Source
from sentinel.ingest.tables.table import Table


def test_numbers_are_read_to_the_last_bit():
    dice = random.Random(0)
    spellings = [f"%.{digits}{form}" for digits in range(7) for form in "efgE"] + ["%.13g"]
    cells = [dice.choice(spellings) % (dice.choice((-1, 1)) * 10 ** dice.uniform(-6, 8)) for _ in range(20_000)]
    cells += ["-0", "5.", ".5", "007", "9007199254740991", "1e22", "1e-22"]
    assert read_plain("\n".join(cells), ",", [0]).tobytes() == np.array(list(map(float, cells))).tobytes()


@pytest.mark.parametrize(
    "cell", ["", "-", ".", "1e", "1e+", "e5", "1e23", "1.2.3", "1 ", "nan", '"1"', "1,2", "9007199254740993", "9" * 40]
)
def test_anything_else_is_left_to_the_general_reader(cell):
    assert read_plain(f"x,1\ny,{cell}\n", ",", [-1, 0]) is None


def test_a_table_gives_the_same_values_lines_and_faults_by_either_way(tmp_path, monkeypatch):
    monkeypatch.setattr(source_module, "BLOCK_CHARS", 60)
    monkeypatch.setattr(table_module, "_WORTH_LOADING_A_KERNEL", 0)
    dice = random.Random(1)
    odd = ["", "# a,1,2", '"a,\nb",1,2', "a,,2", "a,1", "a,1,2,3", "a,12 ms,x", "é,0.12345678901234567,2"]
    rows = [dice.choice(odd) if at > 100 and dice.random() < 0.1 else f"a,{at},{at / 8}" for at in range(900)]
    (tmp_path / "t.csv").write_text("\n".join(["name,x,y", *rows]), "utf-8")

    def read(quickly):
        faults = []
        with Source(tmp_path / "t.csv", on_fault=faults.append) as source:
            values, lines = zip(*Table(source, ReadOptions()).matrices(["y", "x"], quickly), strict=True)
        return np.vstack(values).tobytes(), np.hstack(lines).tolist(), faults

    assert read(True) == read(False)
    assert read(True)[2]
