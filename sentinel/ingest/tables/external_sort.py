"""Sorts more rows than fit in memory."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

RUN_BYTES = 16 << 20  # sorted in memory at a time
PAGE_BYTES = 64 << 10  # merging holds about one page of each run


class _Page(NamedTuple):
    least: Any
    start: int
    size: int


class Sorter(ExitStack):
    """Takes tables of one schema, and gives their rows back by `key`, in a stable order.

    Rows with equal keys come in the same table.
    """

    def __init__(self, key: str) -> None:
        super().__init__()
        self._key = key
        self._file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._pages: list[_Page] = []
        self._buffered: list[pa.Table] = []
        self._buffered_bytes = 0
        self.rows = 0

    def add(self, table: pa.Table) -> None:
        if not len(table):
            return
        if self._buffered_bytes > RUN_BYTES:
            self._spill()
        self._buffered.append(table.append_column("arrival", pa.array(np.arange(self.rows, self.rows + len(table)))))
        self._buffered_bytes += self._buffered[-1].nbytes
        self.rows += len(table)

    def sorted(self) -> Iterator[pa.Table]:
        if self._pages:
            schema = self._buffered[0].schema
            self._spill()
            for page in sorted(self._pages):
                if self._buffered_bytes > RUN_BYTES:
                    # No page to come has a key below this one's least.
                    run = self._take_run()
                    ready = int(np.searchsorted(run[self._key].to_numpy(), page.least))
                    self._buffered = [run[ready:]]
                    if ready:
                        yield run[:ready]
                self._file.seek(page.start)
                self._buffered.append(pa.table(pa.ipc.read_record_batch(self._file.read(page.size), schema)))
                self._buffered_bytes += page.size
        if self._buffered:
            yield self._take_run()

    def _take_run(self) -> pa.Table:
        run = pa.concat_tables(self._buffered).combine_chunks()
        self._buffered, self._buffered_bytes = [], 0
        keys = run[self._key].to_numpy()
        return run if (keys[1:] > keys[:-1]).all() else run.take(np.lexsort((run["arrival"].to_numpy(), keys)))

    def _spill(self) -> None:
        run = self._take_run()
        for page in run.to_batches(len(run) * PAGE_BYTES // run.nbytes + 1):
            start = self._file.tell()
            self._pages.append(_Page(page[self._key][0].as_py(), start, self._file.write(page.serialize())))
