"""Rows in random order, however many there are and however they were sorted."""

import tempfile
from contextlib import ExitStack
from functools import cached_property
from typing import IO

import numpy as np

from sentinel.supervised.learners.learner import Floats

BLOCK_CELLS = 8 << 20  # memory in use is a small multiple of this many doubles


class Shuffle(ExitStack):
    """Rows are cut into runs, which are shuffled and put on disk. A block is a slice of every run, shuffled again."""

    def __init__(self, width: int, seed: int) -> None:
        super().__init__()
        self.rows = 0
        self._seed = seed
        self._run = np.empty((max(BLOCK_CELLS // width, 1), width))
        self._filled = 0
        self._runs: list[int] = []  # the rows of each one on disk

    def add(self, rows: Floats) -> None:
        self.rows += len(rows)
        while len(rows):
            if self._filled == len(self._run):
                self._write_run()
            part, rows = np.split(rows, [len(self._run) - self._filled])
            self._run[self._filled : self._filled + len(part)] = part
            self._filled += len(part)

    def finish(self, only_first: int | None = None) -> None:
        """`only_first` says that just so many rows, at the front, need be a random choice."""
        if self._runs:
            self._write_run()
        elif only_first and self._filled > 2 * only_first:
            rows = self._run = self._run[: self._filled]
            chosen = np.random.default_rng(self._seed).choice(len(rows), only_first, replace=False)
            front = rows[chosen]
            rows[chosen[chosen >= only_first]] = rows[np.setdiff1d(np.arange(only_first), chosen, assume_unique=True)]
            rows[:only_first] = front
            return
        self._run = self._shuffled(self._run[: self._filled], 0)

    def __len__(self) -> int:
        return len(self._runs) or 1

    def block(self, at: int) -> Floats:
        if not self._runs:
            return self._run
        width, parts, first = self._run.shape[1], [], 0
        for rows in self._runs:
            start, end = (rows * edge // len(self) for edge in (at, at + 1))
            self._file.seek((first + start) * width * 8)
            parts.append(np.frombuffer(self._file.read((end - start) * width * 8)))
            first += rows
        return self._shuffled(np.concatenate(parts).reshape(-1, width), len(self) + at)

    @cached_property
    def _file(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile(prefix="sentinel-"))

    def _write_run(self) -> None:
        self._file.write(self._shuffled(self._run[: self._filled], len(self._runs)).data)
        self._runs.append(self._filled)
        self._filled = 0

    def _shuffled(self, rows: Floats, turn: int) -> Floats:
        return rows.take(np.random.default_rng([self._seed, turn]).permutation(len(rows)), axis=0)
