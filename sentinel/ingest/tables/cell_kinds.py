"""Tells a cell that holds a value from one that holds a word."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from sentinel.ingest.tables.numbers import NO_NUMBER, is_number

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?(st|nd|rd|th|\.)?[-/ ]{MONTH}[-/ ,]+\d|{MONTH}[-/ ]+\d\d?\D+\d"
_ADDRESS = r"\d+\.\d+\.\d+\.\d"  # 10.0.0.1 begins as 10.1.26 does
EPOCH_LABEL = re.compile(r"\d{10}:")  # how rrdtool begins a row
DATE = re.compile(rf"(?!{_ADDRESS})([a-z]{{3,9}},? )?({_DAY}|\d{{8}}T\d{{4}})[^;|\t]*|{EPOCH_LABEL.pattern}", re.I)
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?", re.IGNORECASE)
_FRAME = re.compile(r"[-+=]{5,}|\(\d+ rows?( affected)?\)|\d+ rows? in set.*")
_PART_OF_A_TIME = re.compile(r"\d\d?[-/.]\d\d?\.? \d\d?:\d\d(:\d\d)?")  # without a year


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    return is_number(cell) or any(kind.fullmatch(cell) for kind in (DATE, CLOCK, _PART_OF_A_TIME))


def is_word(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER and not is_value(cell)


def is_remark(cells: list[str]) -> bool:
    """A comment, or what Markdown and a database's client put around a table."""
    return cells[0].startswith(("#", "```")) or (len(cells) == 1 and bool(_FRAME.fullmatch(cells[0])))


def mostly(test: Callable[[Any], object], cells: Sequence[Any]) -> bool:
    return bool(cells) and 2 * sum(bool(test(cell)) for cell in cells) >= len(cells)
