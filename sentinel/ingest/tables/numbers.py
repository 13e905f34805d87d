"""Numbers as people write them: decimal commas, thousands marks, units, and words for "missing"."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sentinel.ingest.formats.numbers import SWITCH_STATES

MISSING = frozenset(
    ("", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "undefined", "no data")
)
# Among numbers these say as much. Among words, such as the classes that a model is taught, they are words.
NO_NUMBER = MISSING | frozenset(
    [
        "unavailable",
        "unknown",
        "missing",
        "offline",
        "disconnected",
        "not available",
        "no value",
        "nodata",
        "no_data",
        "empty",
        "unkn",
        "u",
        "n.a.",
        "n/d",
        "-nan",
        "nat",
        "---",
        "----",
        "\\n",
        "<na>",
        "<nil>",
        "<null>",
        "(null)",
        "[null]",
    ]
)
_WORDS = SWITCH_STATES | {"yes": 1.0, "no": 0.0}
_WORDS |= {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "\u221e")}

_SIGNS = "$¢£¥฿\u20a0-\u20c0"
# Not any three letters, or the labels CPU 0 and CPU 1 would be numbers.
_CURRENCY = f"[A-Z]{{0,2}}[{_SIGNS}]|USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
_DECORATED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+]?)(?P<currency>{_CURRENCY})? ?"
    r"(?P<digits>[-+]?[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?)(?P<minus>-)?"
    r"(?: ?(?P<count>[kKM]|Mil|Bil|Tri|[BT](?= )|(?(currency)[BT]|(?!)))(?![^ )]))?"
    rf" ?(?P<unit>(?:[^\W\d_]|[%‰°/{_SIGNS}])[^\d\s()]{{0,11}}[23]?)?(?(open)\))"
)
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})

# Grafana exports values as it shows them, so one column may hold both 980 ms and 1.2 s.
_SECONDS = {"ns": 1e-9, "\u03bcs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "hour": 3600.0, "day": 86400.0}
_SECONDS |= {"mins": 60.0, "h": 3600.0, "hours": 3600.0, "days": 86400.0, "week": 604800.0, "weeks": 604800.0}
_SECONDS |= {"sec": 1.0, "secs": 1.0, "d": 86400.0, "year": 31557600.0, "years": 31557600.0}
_COUNTS = {"k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "B": 1e9, "Bil": 1e9, "T": 1e12, "Tri": 1e12}
_PREFIXES = {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTP", 1)}
_PREFIXES |= {letter: 1000.0**power for power, letter in enumerate("KMGTP", 1)}
_PREFIXES |= {"k": 1e3, "h": 1e2, "": 1.0, "c": 1e-2, "m": 1e-3, "\u03bc": 1e-6, "u": 1e-6, "n": 1e-9}
# For Arrow's regular expressions: all around the digits of a number.
_AROUND_DIGITS = rf"^[^\pL\d.,]*(?:{_CURRENCY})?[^\pL\d.,]*|[^\d]+$|\pL[^\d]*[23]$|[\s\p{{Zs}}']"


def is_number(cell: str) -> bool:
    """Whether a cell could be a number, under either decimal mark."""
    return cell.lower() in _WORDS or _undecorated(cell) is not None


def decimal_evidence(columns: Iterable[pa.Array]) -> tuple[str | None, dict[str, str]]:
    """The decimal mark that the cells prove, if any; and by mark, a cell such as 1,234 that reads both ways."""
    votes = {".": 0, ",": 0}
    doubtful: dict[str, str] = {}
    for cells in columns:
        marked = cells.filter(pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ",")))
        digits = pc.replace_substring_regex(marked, _AROUND_DIGITS, "")
        point, comma = (pc.match_substring_regex(digits, _pattern(mark)) for mark in ".,")
        votes["."] += pc.and_not(point, comma).true_count
        votes[","] += pc.and_not(comma, point).true_count
        for cell in marked.filter(pc.and_(point, comma))[:1].to_pylist():
            doubtful.setdefault("," if "," in cell else ".", cell)
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None, doubtful


class NumberColumn:
    """Reads one column, chunk after chunk. Values with units come out in the first unit that the column shows."""

    def __init__(self, decimal: str) -> None:
        self._decimal = decimal
        self._unit = ""

    def read(self, cells: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The values, NaN where missing or broken, and the positions of the broken ones."""
        if self._decimal == ".":
            with suppress(pa.ArrowInvalid):
                return floats(cells), np.empty(0, np.intp)
        values = self._parse_digits(cells)
        odd = np.flatnonzero(np.isnan(values) & cells.is_valid().to_numpy(zero_copy_only=False))
        distinct = cells.take(odd).dictionary_encode()
        odd_values, broken = self._decorated(distinct.dictionary.to_pylist())
        which = distinct.indices.to_numpy()
        values[odd] = odd_values[which]
        return values, odd[broken[which]]

    def _parse_digits(self, cells: pa.Array) -> NDArray[np.float64]:
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.match_substring_regex(cells, _pattern(self._decimal)), cells, None)
        for thousands in (" ", "'", "," if self._decimal == "." else "."):
            cells = pc.replace_substring(cells, thousands, "")
        return floats(pc.replace_substring(cells, ",", ".")).copy()

    def _decorated(self, cells: list[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        parts = [_undecorated(cell) or ("", 1.0, "") for cell in cells]
        values = self._parse_digits(pa.array([digits for digits, _, _ in parts], pa.string()))
        missing = np.zeros(len(cells), bool)
        for at, (cell, (digits, count, unit)) in enumerate(zip(cells, parts, strict=True)):
            if not digits:
                word = cell.strip().lower()
                values[at], missing[at] = _WORDS.get(word, math.nan), word in NO_NUMBER
            else:
                self._unit = self._unit or unit
                values[at] *= count * (_conversion(unit, self._unit) if unit else 1)
        return values, np.isnan(values) & ~missing


def floats(cells: pa.Array) -> NDArray[np.float64]:
    """Cells in a program's spelling; an empty one is NaN."""
    values: NDArray[np.float64] = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _pattern(decimal: str) -> str:
    mark, thousands = re.escape(decimal), ",' " if decimal == "." else ".' "
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return rf"^[-+]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?$"


def _undecorated(cell: str) -> tuple[str, float, str] | None:
    """The signed digits, what they count, and the unit of a cell such as `(1,200)`, `12 ms` or `1.2K req/s`."""
    match = _DECORATED.fullmatch(unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY).strip())
    if match is None:
        return None
    sign = "-" if match["open"] or match["minus"] else match["sign"]
    return sign + match["digits"], _COUNTS.get(match["count"], 1.0), (match["currency"] or "") + (match["unit"] or "")


@lru_cache(maxsize=1024)
def _conversion(unit: str, wanted: str) -> float:
    """The factor from one unit to another; NaN if they measure different things."""
    if unit in _SECONDS and wanted in _SECONDS:
        return _SECONDS[unit] / _SECONDS[wanted]
    for prefix, size in _PREFIXES.items():
        for wanted_prefix, wanted_size in _PREFIXES.items():
            if unit.startswith(prefix) and wanted == wanted_prefix + unit.removeprefix(prefix):
                return size / wanted_size
    return math.nan
