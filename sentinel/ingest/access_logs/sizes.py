"""Sizes as spreadsheets write them, with a point or a comma that groups thousands or begins a fraction."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.ingest.access_logs.spans import Coded

_NO_PART_OF_IT = re.compile(r"[^0-9.,]+")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_OTHER = {".": ",", ",": "."}
_ALWAYS_GROUPED = 10_000  # some languages leave four digits alone
_MAX_CHARS, _LARGEST = 32, 1e15


class Sizes(NamedTuple):
    plain: NDArray[np.float64]  # for each line; NaN where it has a mark
    marked: Coded | None = None  # the texts of those


class DecimalMark:
    """Whether a log's fractions begin with a point or a comma, as far as its sizes have shown it."""

    def __init__(self) -> None:
        self.known: str | None = None
        self.has_fractions = False  # some size could be read in no other way


def read_sizes(sizes: Sizes, mark: DecimalMark, is_csv: bool) -> NDArray[np.float64]:
    """In CSV, `512.000` is 512 or 512,000, so it goes by the log's other sizes. No server groups thousands."""
    if sizes.marked is None:
        return sizes.plain
    texts = [_NO_PART_OF_IT.sub("", text[:_MAX_CHARS]) for text in sizes.marked.values]
    shown = [None if _EITHER_WAY.fullmatch(text) else _decimal_mark_of(text) for text in texts]
    if is_csv:
        _learn(mark, dict(zip(texts, shown, strict=True)), sizes.plain)
    usual = mark.known if is_csv and mark.known else "."
    values = [_whole(text, decimal or usual) for text, decimal in zip(texts, shown, strict=True)]
    read = sizes.plain.copy()
    read[np.isnan(read)] = np.array(values)[sizes.marked.indexes]
    return read


def _learn(mark: DecimalMark, shown: dict[str, str | None], plain: NDArray[np.float64]) -> None:
    for text, decimal in shown.items():
        if decimal and not mark.has_fractions:
            mark.known, mark.has_fractions = decimal, decimal in text
    is_ungrouped, has_whole = (plain >= _ALWAYS_GROUPED).any(), (plain > 0).any()
    for text in filter(_EITHER_WAY.fullmatch, shown):
        # Bytes are whole, and a writer of three decimals gives them to every size.
        if not mark.known and (has_whole or not text.endswith("000")):
            mark.known = text[-4] if is_ungrouped else _OTHER[text[-4]]


def _decimal_mark_of(text: str) -> str | None:
    """The last mark, unless it comes twice."""
    last = text.rstrip("0123456789")[-1:]
    return _OTHER[last] if last and text.count(last) > 1 else last or None


def _whole(text: str, decimal: str) -> float:
    size = float(text.partition(decimal)[0].replace(_OTHER[decimal], "") or 0)
    return size if size < _LARGEST else 0
