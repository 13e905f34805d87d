"""Reads the numbers of a block of a table in one pass, if each is short and spelt as programs spell them."""

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.ingest.tables.source import count_lines

Floats = NDArray[np.float64]

# Whole numbers below 2**53 and powers of ten up to 1e22 are exact, so one product or quotient rounds correctly.
_MOST_DIGITS, _LARGEST = 18, 2**53
_POWERS = np.array([float(10**power) for power in range(23)])
_NEWLINE, _QUOTE, _HASH, _BACKTICK, _PLUS, _MINUS, _POINT, _ZERO, _E = b'\n"#`+-.0e'
_LOWER_CASE = 32


def read_plain(text: str, separator: str, places: list[int]) -> Floats | None:
    """`places` has each column's place in the result, or -1. None unless each line is a row with all those numbers."""
    data = (text if text.endswith("\n") else text + "\n").encode()
    values = np.empty((count_lines(data), max(places) + 1))
    is_plain = _read(np.frombuffer(data, np.uint8), ord(separator), np.array(places), _POWERS, values)
    return values if is_plain else None


@kernel
def _read(data: NDArray[np.uint8], separator: int, places: NDArray[np.intp], powers: Floats, values: Floats) -> bool:
    """The data ends in a newline, at which every loop stops."""
    at, one = np.uint64(0), np.uint64(1)  # unsigned, which spares each index a check for wrapping round
    for row in range(len(values)):
        for column in range(len(places)):
            if places[column] < 0:
                while data[at] != separator and data[at] != _NEWLINE:
                    if data[at] == _QUOTE or data[at] == _HASH or data[at] == _BACKTICK:
                        return False
                    at += one
            else:
                is_negative = data[at] == _MINUS
                at += np.uint64(is_negative)
                whole, end = _digits(data, at, 0)
                count, power = np.int64(end - at), np.int64(0)
                if data[end] == _POINT:
                    at = end + one
                    whole, end = _digits(data, at, whole)
                    power = -np.int64(end - at)
                    count -= power
                at = end
                if data[at] | _LOWER_CASE == _E:
                    sign = -1 if data[at + one] == _MINUS else 1
                    first = at + one + np.uint64(sign < 0 or data[at + one] == _PLUS)
                    exponent, at = _digits(data, first, 0)
                    if at == first or at - first > 3:
                        return False
                    power += sign * exponent
                if not (0 < count <= _MOST_DIGITS and whole < _LARGEST and abs(power) < len(powers)):
                    return False
                size = whole / powers[-power] if power < 0 else whole * powers[power]
                values[row, places[column]] = size * (1 - 2 * is_negative)
            if data[at] != (separator if column < len(places) - 1 else _NEWLINE):
                return False
            at += one
    return True


@kernel
def _digits(data: NDArray[np.uint8], at: np.uint64, number: int) -> tuple[int, np.uint64]:
    """The number with these digits appended, and where they end."""
    while _ZERO <= data[at] <= _ZERO + 9:
        number = 10 * number + (int(data[at]) - _ZERO)
        at += np.uint64(1)
    return number, at
