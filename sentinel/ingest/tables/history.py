"""A file of metrics, in whichever format, as batches of samples."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Protocol
from zoneinfo import ZoneInfo

from sentinel.common.errors import UserError
from sentinel.ingest.tables.indexed_batch import IndexedBatch
from sentinel.ingest.tables.json_records import bare_json
from sentinel.ingest.tables.metric_file import table_batches
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.prometheus_json import RangeReader, decode_answer, holds_range_json
from sentinel.ingest.tables.source import OnFault, Source, refuse, short_name
from sentinel.ingest.tables.telegraf_file import TelegrafFile, holds_readings


class History(Protocol):
    """Past samples, from a file or a server."""

    @property
    def name(self) -> str:
        """The entity of the samples that name none."""

    def batches(self, zone: ZoneInfo, arrived: float, on_fault: OnFault = refuse) -> Iterator[IndexedBatch]:
        """Oldest first. `zone` is that of the times that name none."""


@dataclass(frozen=True)
class FileHistory:
    path: Path
    name: str
    options: ReadOptions = field(default_factory=ReadOptions)

    def batches(self, zone: ZoneInfo, arrived: float, on_fault: OnFault = refuse) -> Iterator[IndexedBatch]:
        options = self.options
        with Source(self.path, options.encoding, on_fault) as source:
            if holds_range_json(bare_json(source.head[:10_000])):
                answer = decode_answer(bare_json(source.whole()), source.label)
                reader = RangeReader(source.label, self.name, options.entity_column)
                yield from reader.batches([("value", answer)], arrived)
                if not reader.rows:
                    raise UserError(f"{source.label} holds no samples")
            elif holds_readings(source.head):
                yield from TelegrafFile(source, zone, self.name, options.entity_column).batches(arrived)
            else:
                for indexed in table_batches(source, options, zone, self.name, arrived):
                    yield indexed._replace(left_out=frozenset(source.left_out))


def file_histories(paths: list[Path], options: ReadOptions) -> list[FileHistory]:
    """Each under a name of its own: a/cpu.csv and b/cpu.csv become a-cpu and b-cpu."""
    paths = list({path.absolute(): path for path in paths}.values())
    uses = Counter(short_name(path).casefold() for path in paths)
    taken = {name for name in uses if uses[name] == 1}
    histories = []
    for path in paths:
        name = short_name(path)
        if uses[name.casefold()] > 1:
            longer = f"{short_name(path.absolute().parent)}-{name}"
            numbered = (f"{longer}-{copy}" if copy > 1 else longer for copy in count(1))
            name = next(free for free in numbered if free.casefold() not in taken)
            taken.add(name.casefold())
        histories.append(FileHistory(path, name, options))
    return histories
