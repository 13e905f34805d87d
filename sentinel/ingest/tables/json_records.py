"""JSON Lines, or one JSON array of objects, as columns of text. Nested keys are joined with dots."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats.json_values import flatten, load_documents
from sentinel.ingest.formats.names import valid_name
from sentinel.ingest.tables.delimited import Cells
from sentinel.ingest.tables.source import OnFault, Source, refuse

_CHUNK_CELLS = 1 << 18
_REMARKS = r"(?:\s*+(?://|#|```)[^\n]*+)*+\s*+"
_JSON = re.compile(_REMARKS + r'(\{\s*["}]|\[\s*[\[{])')
_ONE_PER_LINE = re.compile(_REMARKS + r"[{\[][^\n]*[}\]][ \t]*\n\s*\S")


def holds_json(head: str) -> bool:
    return _JSON.match(head) is not None


def bare_json(text: str) -> str:
    """Without comments above it, or the fence that it had in Markdown."""
    return re.sub(_REMARKS, "", text, count=1).rstrip().removesuffix("```")


class JsonRecords:
    """Reads the file once to learn its keys, for a key may first appear on the last line."""

    def __init__(self, source: Source, max_names: int) -> None:
        self._source = source
        self._keys: dict[str, Any] = {}
        self._one_per_line = bool(_ONE_PER_LINE.match(source.head))
        for _, record in self._records(lambda _: None):
            self._keys |= record
            if len(self._keys) > max_names:
                break
        self.names = tuple(valid_name(key) or '""' for key in self._keys)

    def read(self, on_fault: OnFault) -> Iterator[Cells]:
        records = self._records(on_fault)
        while self._keys and (some := list(islice(records, _CHUNK_CELLS // len(self._keys) + 1))):
            columns = [_as_text([record.get(key) for _, record in some]) for key in self._keys]
            yield Cells(columns, np.array([line for line, _ in some], np.int64))

    def _records(self, on_fault: OnFault) -> Iterator[tuple[int, dict[str, Any]]]:
        if not self._one_per_line:
            try:
                self._source.counted_in = "record"  # a document has no lines to speak of
                yield from enumerate(_flat_records(bare_json(self._source.whole())), 1)
            except RejectedError as error:
                refuse(f"{self._source.label}: {error}")
            return
        for first_line, block in self._source.blocks():
            for line, text in enumerate(map(str.strip, block.split("\n")), first_line):
                if text and not text.startswith(("//", "#", "```")):
                    try:
                        records = list(_flat_records(text.removesuffix(",")))
                    except RejectedError as error:
                        on_fault(f"{self._source.where(line)}: {str(error).replace('line 1 ', '')}")
                        records = [{}]
                    for record in records:
                        yield line, record


def _flat_records(text: str) -> Iterator[dict[str, Any]]:
    for document in load_documents(text.encode(errors="surrogatepass")):
        is_batch = type(document) is list and all(type(item) in (dict, list) for item in document)
        for record in document if is_batch else (document,):
            if type(record) is list:
                record = {f"column{at}": value for at, value in enumerate(record, 1)}
            if type(record) is not dict:
                raise RejectedError("malformed", "not a JSON object")
            yield flatten(record)


def _as_text(values: list[Any]) -> pa.Array:
    """Floats are spelled so that they read back exactly."""
    if set(map(type, values)) <= {float, int, type(None)}:
        with suppress(pa.ArrowInvalid, OverflowError):  # whole numbers that no double can hold
            return pa.array(values).cast(pa.string())
    return pa.array([None if value is None or value == "" else valid_name(str(value)) for value in values], pa.string())
