"""JSON Lines, or one JSON array of objects, as columns of text. Nested keys are joined with dots."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats.identifiers import is_epoch, may_be_clock, role_of
from sentinel.ingest.formats.json_values import flatten, load_documents
from sentinel.ingest.formats.names import valid_name
from sentinel.ingest.formats.numbers import to_number
from sentinel.ingest.tables.column_names import names_an_item
from sentinel.ingest.tables.grid import MAX_COLUMNS, Cells, Grid
from sentinel.ingest.tables.numbers import NumberColumn, is_number
from sentinel.ingest.tables.source import OnFault, Source, refuse

Record = dict[str, Any]
Records = Callable[[OnFault], Iterator[tuple[int, Record]]]

_CHUNK_CELLS = 1 << 18
_ALWAYS_COLUMNS = 64
_RARE = 0.05  # a key in no more than this share of the records
_REMARKS = r"(?:\s*+(?://|#|```)[^\n]*+)*+\s*+"
_JSON = re.compile(_REMARKS + r'(\{\s*["}]|\[\s*[\[{])')
_ONE_PER_LINE = re.compile(_REMARKS + r"[{\[][^\n]*[}\]][ \t]*\n\s*\S")


def holds_json(head: str) -> bool:
    return _JSON.match(head) is not None


def bare_json(text: str) -> str:
    """Without comments above it, or the fence that it had in Markdown."""
    return re.sub(_REMARKS, "", text, count=1).rstrip().removesuffix("```")


class JsonFile:
    """One document, or one on each line."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.one_per_line = bool(_ONE_PER_LINE.match(source.head))

    def records(self, split: Callable[[Any], Iterable[Any]], on_fault: OnFault) -> Iterator[tuple[int, Any]]:
        """What `split` makes of each document, by line. A broken line gives an empty record."""
        if not self.one_per_line:
            self._source.counted_in = "record"  # a document has no lines to speak of
            try:
                yield from enumerate((record for document in self._documents for record in split(document)), 1)
            except RejectedError as error:
                refuse(f"{self._source.label}: {error}")
            return
        for first_line, block in self._source.blocks():
            for line, text in enumerate(map(str.strip, block.split("\n")), first_line):
                if text and not text.startswith(("//", "#", "```")):
                    try:
                        records = [record for document in _load(text.removesuffix(",")) for record in split(document)]
                    except RejectedError as error:
                        on_fault(f"{self._source.where(line)}: {str(error).replace('line 1 ', '')}")
                        records = [{}]
                    for record in records:
                        yield line, record

    @cached_property
    def _documents(self) -> list[Any]:
        return _load(bare_json(self._source.whole()))


def _load(text: str) -> list[Any]:
    return load_documents(text.encode(errors="surrogatepass"))


def flat_records(document: Any, flat: Callable[[Record], Record] = flatten) -> Iterator[Record]:
    is_batch = type(document) is list and all(type(item) in (dict, list) for item in document)
    for record in document if is_batch else (document,):
        if type(record) is list:
            record = {f"column{at}": value for at, value in enumerate(record, 1)}
        if type(record) is not dict:
            raise RejectedError("malformed", "not a JSON object")
        yield flat(record)


def records_grid(records: Records, sparse: bool = False) -> Grid:
    """Reads the records once to learn their keys, for a key may first appear in the last one.

    If `sparse`, rare keys get no column, so that the work grows with the values and not with rows times keys.
    """
    uses: Counter[str] = Counter()
    rows = 0
    for rows, (_, record) in enumerate(records(lambda _: None), 1):  # noqa: B007
        uses.update(record.keys())
        if len(uses) > MAX_COLUMNS:
            break
    keys = list(uses)
    if sparse and _ALWAYS_COLUMNS < len(keys) <= MAX_COLUMNS:
        kept = {key for key, _ in uses.most_common(_ALWAYS_COLUMNS)}
        kept.update(islice(filter(names_an_item, keys), _ALWAYS_COLUMNS))
        keys = [key for key in keys if key in kept or uses[key] > _RARE * rows]
    names = tuple(valid_name(key) or '""' for key in keys)
    return Grid(names, partial(_read, records, keys, uses.keys() - keys))


def _read(records: Records, keys: list[str], rare: set[str], on_fault: OnFault) -> Iterator[Cells]:
    remaining = records(on_fault)
    while keys and (some := list(islice(remaining, _CHUNK_CELLS // len(keys) + 1))):
        columns = [_as_text([record.get(key) for _, record in some]) for key in keys]
        readings = [_readings(record, rare) for _, record in some] if rare else []
        yield Cells(columns, np.array([line for line, _ in some], np.int64), readings)


def _readings(record: Record, keys: set[str]) -> dict[str, float]:
    numbers = {key: _number(value) for key, value in record.items() if key in keys and not role_of(key, record)}
    return {
        valid_name(key): number
        for key, number in numbers.items()
        if math.isfinite(number) and not (is_epoch(number) and may_be_clock(key))
    }


def _number(value: Any) -> float:
    if math.isnan(number := to_number(value)) and type(value) is str and is_number(value):  # such as 12 ms
        return float(NumberColumn(".").read(pa.array([value]))[0][0])
    return number


def _as_text(values: list[Any]) -> pa.Array:
    """Floats are spelled so that they read back exactly."""
    if set(map(type, values)) <= {float, int, type(None)}:
        with suppress(pa.ArrowInvalid, OverflowError):  # whole numbers that no double can hold
            return pa.array(values).cast(pa.string())
    return pa.array([None if value is None or value == "" else valid_name(str(value)) for value in values], pa.string())
