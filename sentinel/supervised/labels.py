"""The cells of a column of classes."""

import re
import unicodedata
from collections import Counter

import numpy as np

from sentinel.common.errors import UserError
from sentinel.ingest.tables.numbers import MISSING
from sentinel.ingest.tables.table import Chunk, Table
from sentinel.supervised.learners.learner import Floats
from sentinel.supervised.learners.options import MAX_CLASSES

_FEW = 12  # whole numbers that a network takes as classes
_NO_CLASS = MISSING - {"none", "nil", "-"}  # "none" is a fine answer to "which fault?"
_WHOLE = re.compile(r"(-?\d{1,18})(?:[.,]0{1,2}|\.0+)?")
_SCIENTIFIC = re.compile(r"-?\d\.\d+[eE]\+0\d")  # as numpy writes 1


def class_name(cell: str) -> str | None:
    """1 and 1.0 are the same class."""
    if cell.lower() in _NO_CLASS:
        return None
    whole = _WHOLE.fullmatch(repr(float(cell)) if _SCIENTIFIC.fullmatch(cell) else cell)
    return whole[1] if whole else cell


def is_whole(name: str) -> bool:
    return bool(_WHOLE.fullmatch(name))


def in_order(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: (0, int(name), name) if is_whole(name) else (1, 0, name))


def _gist(name: str) -> str:
    """Setosa and "setosa." are one class, typed two ways. A and a, or Co and CO, are not."""
    name = " ".join(unicodedata.normalize("NFKC", name).split())
    return name.casefold().removesuffix(".") if len(name) > 2 else name


def holds_classes(table: Table, column: str) -> bool:
    """Words, or a few whole numbers of which some repeat."""
    if not table.holds_numbers(column):
        return True
    names: set[str] = set()
    rows = 0
    for chunk in table.preview():
        names.update(filter(None, map(class_name, chunk.text(column).unique()[: 10 * _FEW].to_pylist())))
        rows += len(chunk)
        if len(names) > _FEW:
            return False
    return len(names) < rows and all(is_whole(name) or name.isalpha() for name in names)


class Labels:
    """Numbers the classes as they appear."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._codes: dict[str, int] = {}
        self._counts = Counter[int]()

    def count(self, codes: Floats) -> None:
        """Those of the rows that are learned."""
        self._counts += Counter(dict(enumerate(np.bincount(codes.astype(np.intp)).tolist())))

    def names(self, known: list[str]) -> list[str | None]:
        """For each code, the class as it is known or most often spelled; None if no row with it is learned."""
        rarest_first = sorted(self._codes, key=lambda name: self._counts[self._codes[name]])
        spelling = {_gist(name): name for name in (*rarest_first, *known)}
        return [spelling[_gist(name)] if self._counts[code] else None for name, code in self._codes.items()]

    def read(self, chunk: Chunk) -> Floats:
        """NaN where there is no class."""
        cells = chunk.text(self._column).dictionary_encode()
        names = map(class_name, cells.dictionary.to_pylist())
        codes = [np.nan if name is None else self._codes.setdefault(name, len(self._codes)) for name in names]
        if len(self._codes) > MAX_CLASSES:
            raise UserError(
                f"column {self._column!r:.60} has over {MAX_CLASSES:,} classes; "
                "name another --target, or learn numbers with linear or mlp"
            )
        return np.asarray(np.array(codes, np.float64)[cells.indices.to_numpy()])
