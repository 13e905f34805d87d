"""Several logs as one stream of requests in the order of their times, whatever order they are given in."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sentinel.common.errors import UserError
from sentinel.common.requests import NUMBER, REQUEST, Requests
from sentinel.ingest.access_logs.files import NO_STATUS, blocks, lacks_statuses, not_a_log, open_log
from sentinel.ingest.access_logs.parser import AccessParser
from sentinel.ingest.tables.external_sort import Sorter
from sentinel.ingest.tables.source import DAMAGED_GZIP, STDIN

_REQUESTS_AT_A_TIME = 1 << 15
_SAMPLE_BYTES = 16 << 10
_GIVE_UP_AFTER = 1000  # unreadable lines, with none readable


class LogHistory:
    def __init__(self, parser: AccessParser, site: str, now: float) -> None:
        self._parser, self._site, self._now = parser, site, now
        self.errors: list[str] = []  # files that were not read, or not to their end
        self.notes: list[str] = []
        self.unreadable = 0

    def read(self, paths: list[Path]) -> Iterator[Requests]:
        with Sorter("time") as sorter:
            # Sorted, so that the arguments' order does not decide between requests of the same second.
            for path in sorted({path.resolve(): path for path in paths}.values(), reverse=True):
                label = "standard input" if path == STDIN else str(path)
                try:
                    self._read_file(path, label, sorter)
                except DAMAGED_GZIP as error:
                    self.errors.append(f"{label} is a damaged gzip file, read only up to the damage: {error}")
                except OSError as error:
                    self.errors.append(f"cannot read {label}: {error.strerror}")
                except UserError as error:
                    self.errors.append(str(error))
            for table in sorter.sorted():
                for start in range(0, len(table), _REQUESTS_AT_A_TIME):
                    yield self._from_table(table[start : start + _REQUESTS_AT_A_TIME])

    def _read_file(self, path: Path, label: str, sorter: Sorter) -> None:
        start, lines, read, skipped, first_skipped = b"", 0, 0, 0, 0
        has_statuses = False
        self._parser.begin_log(self._site)
        with open_log(path) as stream:
            for block in blocks(stream):
                requests, unreadable = self._parser.parse(self._site, block, self._now)
                start = start or block.strip()[:_SAMPLE_BYTES]
                if unreadable and not skipped:
                    first_skipped = lines + unreadable[0] + 1
                lines, read, skipped = lines + block.count(b"\n"), read + len(requests), skipped + len(unreadable)
                if requests:
                    sorter.add(_as_table(requests))
                    has_statuses = has_statuses or not lacks_statuses(requests)
                elif not read and skipped > _GIVE_UP_AFTER:
                    break
        if skipped and not read:
            raise not_a_log(label, start, self._parser.settings)
        if read and not has_statuses:
            self.notes.append(f"{label}: {NO_STATUS}")
        if others := self._parser.other_format:
            self.notes.append(f"{label}: {others:,} lines do not fit the log format, and were read as a known one")
        if skipped:
            self.unreadable += skipped
            which = f"line {first_skipped}" + (f" and {skipped - 1:,} more" if skipped > 1 else "")
            self.notes.append(f"{label}: could not read {which}")

    def _from_table(self, table: pa.Table) -> Requests:
        table = table.combine_chunks()
        packed = table["packed"].chunk(0)
        columns = np.frombuffer(packed.buffers()[1], REQUEST, len(packed), packed.offset * REQUEST.itemsize).copy()
        visitors, columns["visitor"] = _encoded(table["visitor"].chunk(0))
        crawlers, columns["crawler"] = _encoded(table["crawler"].chunk(0))
        named = pc.list_flatten(table["numbers"].chunk(0))
        numbers = np.zeros(len(named), NUMBER)
        names, numbers["name"] = _encoded(named.field("name"))
        numbers["value"] = named.field("value").to_numpy()
        declared = [text.partition("\n")[0] for text in crawlers]
        requests = Requests(self._site, self._now, visitors, declared, columns.tobytes(), names, numbers.tobytes())
        if "path" in table.column_names:
            requests.paths = table["path"].to_numpy().tolist()
            requests.agents = [text.partition("\n")[2] for text in crawlers]
        return requests


def _as_table(requests: Requests) -> pa.Table:
    columns, numbers = requests.columns, requests.numbers
    names = pa.array(requests.number_names, pa.string()).take(numbers["name"])
    ends = np.r_[0, np.cumsum(columns["number_count"])].astype(np.int32)
    packed = [None, pa.py_buffer(requests.packed)]
    crawlers = list(map("\n".join, zip_longest(requests.crawlers, requests.agents, fillvalue="")))
    return pa.table(
        {
            "time": columns["time"],
            "packed": pa.Array.from_buffers(pa.binary(REQUEST.itemsize), len(requests), packed),
            "visitor": pa.array(requests.visitors, pa.string()).take(columns["visitor"]),
            "crawler": pa.array(crawlers, pa.string()).take(columns["crawler"]),
            "numbers": pa.ListArray.from_arrays(
                ends, pa.StructArray.from_arrays([names, pa.array(numbers["value"])], ["name", "value"])
            ),
        }
        | ({"path": pa.array(requests.paths, pa.binary())} if requests.paths else {})
    )


def _encoded(texts: pa.Array) -> tuple[list[str], pa.Array]:
    encoded = texts.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
