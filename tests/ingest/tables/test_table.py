import gzip
import io
import math
import random
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sentinel.common.errors import UserError
from sentinel.ingest.tables import delimited
from sentinel.ingest.tables import source as source_module
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.source import STDIN, Source, refuse
from sentinel.ingest.tables.table import Table

CLEAN = "size,price,kind\n1.5,12345,flat\n-2.25,1234567.5,house\n0.125,4000,flat\n"
COLUMNS = {"size": [1.5, -2.25, 0.125], "price": [12345, 1234567.5, 4000], "kind": ["flat", "house", "flat"]}


def columns_of(path, on_fault=refuse, **options):
    options = ReadOptions(**options)
    with Source(path, options.encoding, on_fault) as source:
        table = Table(source, options)
        found = {name: [] for name in table.names}
        for chunk in table.chunks():
            for name in table.names:
                if table.holds_numbers(name, chunk):
                    found[name] += [None if math.isnan(value) else value for value in chunk.numbers(name).tolist()]
                else:
                    found[name] += chunk.text(name).to_pylist()
        return found


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return columns_of(path, **options)

    return read


SAVED_AS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "spaces around cells": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "semicolons and points": CLEAN.replace(",", ";"),
    "thousands points": "size;price;kind\n1,5;12.345;flat\n-2,25;1.234.567,5;house\n0,125;4.000;flat",
    "thousands spaces": "size;price;kind\n1,5;12\xa0345;flat\n-2,25;1\u202f234 567,5;house\n0,125;4 000;flat",
    "thousands commas": 'size,price,kind\n1.5,"12,345",flat\n-2.25,"1,234,567.5",house\n0.125,"4,000",flat',
    "accounting": CLEAN.replace("-2.25", "(2.25)").replace("4000", "$4000"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "title": "Houses sold,,\n,,\nExported:,2026-01-01,\n" + CLEAN,
    "comments": "# Exported: 2026-01-01\n# by, some, tool\n" + CLEAN + "# the end\n",
    "commented header": "# " + CLEAN,
    "two header rows": "Facts,Money,Other\n" + CLEAN,
    "units row": CLEAN.replace("kind\n", "kind\n[m2],[EUR],\n"),
    "excel hint": "sep=,\n" + CLEAN,
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "blank rows": CLEAN.replace("house\n", "house\n\n  \n,,\n") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "json lines": '{"size":1.5,"price":12345,"kind":"flat"}\n\n{"price":"1234567.5","size":-2.25,"kind":"house"}\n'
    '{"size":0.125,"price":4e3,"kind":"flat"}',
    "json array": '[\n{"size":1.5,"price":12345,"kind":"flat"},\n{"price":1234567.5,"size":-2.25,"kind":"house"},\n'
    '{"size":0.125,"price":4e3,"kind":"flat"}\n]',
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_to_save_a_table_gives_the_clean_result(read, way):
    assert read(SAVED_AS[way]) == COLUMNS


@pytest.mark.parametrize("title", ["", "Houses\n\n"])
def test_a_table_without_a_header_keeps_its_first_row(read, title):
    found = read(title + CLEAN.partition("\n")[2])
    assert found == dict(zip(["column1", "column2", "column3"], COLUMNS.values(), strict=True))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x,200,404\n1,2,3\n", {}, {"x": [1], "200": [2], "404": [3]}),
        ("0,1\n5,6\n", {"header": True}, {"0": [5], "1": [6]}),
        ("0,1\n5,6\n", {"header": False}, {"column1": [0, 5], "column2": [1, 6]}),
        ("0,1,2\n0.5,6,7\n1.0,8,9\n", {}, {"0": [0.5, 1], "1": [6, 8], "2": [7, 9]}),
        ("0,1,2\n5,6,a\n7,8,b\n", {}, {"0": [5, 7], "1": [6, 8], "2": ["a", "b"]}),
        (",0,1\n0,5,6\n1,7,8\n", {}, {"column1": [0, 1], "0": [5, 7], "1": [6, 8]}),
        ("0,1,2\n", {}, {"column1": [0], "column2": [1], "column3": [2]}),
        ("0\n3\n", {}, {"column1": [0, 3]}),
        ("a,b\nc,d\n", {}, {"a": ["c"], "b": ["d"]}),
        ("a,b\nc,d\n", {"header": False}, {"column1": ["a", "c"], "column2": ["b", "d"]}),
        (",v\n0,5\n1,6\n", {}, {"column1": [0, 1], "v": [5, 6]}),
        ("v,v,v (2)\n1,2,3\n", {}, {"v": [1], "v (3)": [2], "v (2)": [3]}),
        ("v\n1\n2\n", {}, {"v": [1, 2]}),
        ("1,5\n2,7\n", {}, {"column1": [1, 2], "column2": [5, 7]}),
        ("1,5;2,5\n3,5;4,5\n", {}, {"column1": [1.5, 3.5], "column2": [2.5, 4.5]}),
        ("a,b,c\n1,2\n3,4\n5,6,7\n", {}, {"a": [1, 3, 5], "b": [2, 4, 6], "c": [None, None, 7]}),
        ("a,b\n1,n/a\n2,\n3,NaN\n4,true\n", {}, {"a": [1, 2, 3, 4], "b": [None, None, None, 1]}),
        ("a,b\n980 ms,512 MiB\n1.5 s,2 GiB\n", {}, {"a": [980, 1500], "b": [512, 2048]}),
        ("a,b\n900 req/s,512 B\n1.5K req/s,2 kB\n2M req/s,1 B\n", {}, {"a": [900, 1500, 2e6], "b": [512, 2000, 1]}),
        ("a,b,c\n$3,₹1,2 zł\n$1.5B,-₹2,3 zł\n", {}, {"a": [3, 1.5e9], "b": [1, -2], "c": [2, 3]}),
        ("a\tb\nCHF 1,5\tR$ 1.200\n", {}, {"a": [1.5], "b": [1200]}),
        ("a\tb\n1,5 m3\t2 €\n2,5 m3\t€3\n", {}, {"a": [1.5, 2.5], "b": [2, 3]}),
        ("a,b\n1 hPa,1 sec\n2 kPa,1 d\n", {}, {"a": [1, 20], "b": [1, 86400]}),
        ("a,b\nCPU 0,1\nCPU 1,2\n", {}, {"a": ["CPU 0", "CPU 1"], "b": [1, 2]}),
        ("a,b\n45.5%,980\n50%,1.5 K\n", {}, {"a": [45.5, 50], "b": [980, 1500]}),
        ('{"a":{"x":1}}\n{"a":{"x":2},"b":NaN,"c":3}\n', {}, {"a.x": [1, 2], "b": [None, None], "c": [None, 3]}),
        ("a;b\n1.234;2\n", {"decimal": ","}, {"a": [1234], "b": [2]}),
        ("é,b\n1,2\n".encode("utf-16"), {"encoding": "utf-16"}, {"é": [1], "b": [2]}),
    ],
)
def test_tables(read, text, options, expected):
    assert read(text, **options) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "has no rows"),
        ("0,1,2\n5,6,7\n", "begins with 0,1,2, .*pandas.*--header or --no-header"),
        ("0,1\n0.1,0.995\n", "begins with 0,1, .*--header or --no-header"),
        ("a;b\n1.234;2\n", "'1.234' has decimals or thousands.*--decimal"),
        ("a\tb\n1,234\t2\n", "'1,234' has decimals or thousands.*--decimal"),
        ('Title\n\na,b\n1,2\n\n"3\n",4\n5,about 6\n', "line 8, column 'b': 'about 6' is not a number"),
        ("a,b\n1,about 2\n3,4\n5,6\n", "line 2, column 'b'"),
        ("a,b\n1,2 ms\n3,4 ms\n5,6 kg\n", "line 4, column 'b'"),
        ("a,b\n1,$2\n3,$4\n5,€6\n", "line 4, column 'b'"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n1,1\n", "line 4: 3 cells, where the table has 2"),
        ('a,b\n1,x\n3,y\n5,"z\n6,w\n', "line 4: a quoted cell is not closed"),
        ('{"a":1}\n{"a":\n{"a":3}\n', "line 2: broken JSON"),
        ("é,b\n1,2\n".encode("cp1252"), "not UTF-8 text.*--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged gzip"),
        (gzip.compress(b"1" * (20 << 20), 1, mtime=0), "a line of over 16 MB"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_cannot_be_read_is_explained(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_reading_can_go_on_past_faults(read):
    faults = []
    found = read("a,b\n1,2\n3,#DIV/0!\n5,6,7\n8,9\n1,1\n", on_fault=faults.append)
    assert found == {"a": [1, 3, None, 8, 1], "b": [2, None, None, 9, 1]}
    assert len(faults) == 2


def test_the_last_row_can_settle_the_decimal_mark_even_on_standard_input(monkeypatch):
    monkeypatch.setattr(source_module, "BLOCK_CHARS", 64)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a;b\n" + b"1.234;1\n" * 50 + b"2;0,5\n")))
    assert columns_of(STDIN)["a"] == [1234] * 50 + [2]


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.text('ab",;\n é', max_size=5)), min_size=1, max_size=30),
    st.sampled_from(",;\t"),
    st.integers(60, 400),
)
def test_cells_survive_exactly_wherever_the_blocks_are_cut(read, monkeypatch, rows, separator, block):
    monkeypatch.setattr(source_module, "BLOCK_CHARS", block)
    lines = [f"x{separator}label"]
    lines += [f'{number!r}{separator}"<{text.replace(chr(34), 2 * chr(34))}>"' for number, text in rows]
    found = read("\n".join(lines), decimal=".")
    assert np.array_equal(found["x"], [number for number, _ in rows])
    assert found["label"] == [f"<{text}>" for _, text in rows]


def test_numbers_are_read_to_the_last_bit(tmp_path):
    dice = random.Random(0)
    spellings = [f"%.{digits}{form}" for digits in range(7) for form in "efgE"] + ["%.13g"]
    cells = [dice.choice(spellings) % (dice.choice((-1, 1)) * 10 ** dice.uniform(-6, 8)) for _ in range(20_000)]
    cells += ["-0", "5.", ".5", "007", "9007199254740991", "1e22", "1e-22"]
    (tmp_path / "t.csv").write_text("\n".join(["x", *cells]))
    assert np.array(columns_of(tmp_path / "t.csv")["x"]).tobytes() == np.array(list(map(float, cells))).tobytes()


def test_arrow_and_the_line_reader_give_the_same_values_lines_and_faults(tmp_path, monkeypatch):
    monkeypatch.setattr(source_module, "BLOCK_CHARS", 60)
    dice = random.Random(1)
    odd = ["", "# a,1,2", '"a,\nb",1,2', "a,,2", "a,1", "a,1,2,3", "a,12 ms,x", "é,0.12345678901234567,2"]
    rows = [dice.choice(odd) if at > 100 and dice.random() < 0.1 else f"a,{at},{at / 8}" for at in range(900)]
    (tmp_path / "t.csv").write_text("\n".join(["name,x,y", *rows]), "utf-8")

    def read():
        faults = []
        with Source(tmp_path / "t.csv", on_fault=faults.append) as source:
            chunks = list(Table(source, ReadOptions()).chunks())
            values = np.vstack([chunk.matrix(["y", "x"]) for chunk in chunks])
        return values.tobytes(), np.hstack([chunk.lines for chunk in chunks]).tolist(), faults

    with_arrow = read()
    monkeypatch.setattr(delimited, "_with_arrow", lambda *_: None)
    assert read() == with_arrow
    assert with_arrow[2]
