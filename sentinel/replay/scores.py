"""The files of `--scores`: one row for each input row, in the input's order."""

import os
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sentinel.common.atomic_write import replacing_bytes
from sentinel.common.errors import UserError
from sentinel.common.spreadsheet import as_text
from sentinel.engine.engine import Verdicts
from sentinel.ingest.tables.external_sort import Sorter
from sentinel.ingest.tables.indexed_batch import UNUSED, IndexedBatch

_COLUMNS = ["time", "entity", "score", "firing", "blame", "paging"]
_HEADER = ",".join(_COLUMNS).encode() + b"\n"


def score_files(folder: Path, names: list[str], inputs: list[Path]) -> list[Path]:
    """Where each history's scores go. Only earlier scores are ever overwritten."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--scores takes a folder, and {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    read = {os.path.realpath(path) for path in inputs}
    files = [folder / f"{name}.csv" for name in names]
    for file in filter(Path.exists, files):
        if os.path.realpath(file) in read or not _holds_scores(file):
            raise UserError(f"the scores would overwrite {file}; give --scores another folder")
    return files


def _holds_scores(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.readline(100).startswith(b"time,entity,score,firing,")


class ScoresWriter:
    """The file appears whole, when the block ends without an error."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sorter = Sorter("row")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._sorter:
            if error is None:
                self._write()

    def add(self, indexed: IndexedBatch, verdicts: Verdicts) -> None:
        batch = indexed.batch
        entities = pa.array([shape.entity for shape in batch.shapes], pa.string()).dictionary_encode()
        entity_cells = pa.array(map(as_text, entities.dictionary.to_pylist()), pa.string())
        by_batch_row = {
            "time": np.frombuffer(batch.times),
            "entity": entity_cells.take(entities.indices.to_numpy().repeat(batch.rows)),
            "score": pa.array(verdicts.score + 0, mask=np.isnan(verdicts.score)),  # + 0 turns -0 into 0
            "firing": verdicts.firing.astype(np.int8),
            "paging": verdicts.paging.astype(np.int8),
            "blame": _blame_cells(verdicts),
        }
        table = pa.table(by_batch_row).take(pa.array(indexed.places, mask=indexed.places == UNUSED))
        self._sorter.add(table.append_column("row", pa.array(indexed.rows)))

    def _write(self) -> None:
        with replacing_bytes(self._path, sync=False) as file:
            file.write(_HEADER)
            for run in self._sorter.sorted():
                cells = [iso_times(run["time"]), run["entity"], run["score"], run["firing"].fill_null(0)]
                table = pa.table([*cells, run["blame"], run["paging"].fill_null(0)], names=_COLUMNS)
                pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _blame_cells(verdicts: Verdicts) -> pa.Array:
    named = verdicts.blame >= 0
    blamed = pa.array(verdicts.blame[named]).dictionary_encode()
    names = [as_text(verdicts.names[slot] or "").replace(";", "%3B") for slot in blamed.dictionary.to_pylist()]
    ends = np.r_[0, np.cumsum(named.sum(axis=1))].astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(ends, pa.array(names, pa.string()).take(blamed.indices)), ";")


def iso_times(seconds: pa.ChunkedArray) -> pa.ChunkedArray:
    microseconds = pc.round(pc.multiply(seconds, 1e6)).cast(pa.int64(), safe=False)
    text = pc.utf8_replace_slice(microseconds.cast(pa.timestamp("us")).cast(pa.string()), 10, 11, "T")
    return pc.binary_join_element_wise(pc.replace_substring(text, ".000000", ""), "Z", "")
