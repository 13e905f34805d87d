"""The tables of metrics in a JSON file: its records, or the rows inside its wrappers."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats.json_values import flatten
from sentinel.ingest.tables.cell_kinds import mostly
from sentinel.ingest.tables.grid import Grid
from sentinel.ingest.tables.json_labels import choose_labels, short_names
from sentinel.ingest.tables.json_records import JsonFile, Record, flat_records, records_grid
from sentinel.ingest.tables.json_shapes import flat_record
from sentinel.ingest.tables.json_wrappers import Wrapped, find_wrapped
from sentinel.ingest.tables.source import OnFault, Source, refuse

MAX_TABLES = 1000  # with different columns
_SAMPLE_LINES = 20


def json_grids(source: Source, entity: str | None) -> list[Grid]:
    """`entity` is the key that the user says names the entity."""
    file = JsonFile(source)
    try:
        if found := _wrapped(file, source):
            source.counted_in = "record"
            return _grids(found, entity, source.label)
    except RejectedError as error:
        refuse(f"{source.label}: {error}")
    return [records_grid(partial(file.records, partial(flat_records, flat=flat_record)), sparse=True)]


def _wrapped(file: JsonFile, source: Source) -> list[Wrapped]:
    """Nothing if the file is plain records, which are then read as a stream."""

    def documents(on_fault: OnFault) -> Iterator[Any]:
        return (document for _, document in file.records(lambda document: [document], on_fault))

    first = list(islice(documents(lambda _: None), _SAMPLE_LINES if file.one_per_line else None))
    if file.one_per_line:
        if not mostly(lambda line: type(line) is dict and find_wrapped(line), first) or _are_plain(find_wrapped(first)):
            return []
        source.whole()  # all of it is held, so it has a document's limit
        return find_wrapped(list(documents(source.on_fault)))
    found = find_wrapped(first[0] if len(first) == 1 else first)
    if not found and len(first) == 1 and type(first[0]) is dict and (key := _longest_list(first[0])):
        refuse(f"{source.label} has a list under {key!r:.80}, but no times were found in it or beside it")
    is_array = len(first) == 1 and type(first[0]) is list
    if is_array and _are_plain(found) and len(found[0].rows) == len(first[0]) and type(first[0][0]) is dict:
        return []
    return found


def _are_plain(found: list[Wrapped]) -> bool:
    return len(found) == 1 and not found[0].path and not found[0].context


def _longest_list(node: Record) -> str | None:
    """The path of the longest list that could be rows."""
    places = (re.match(r"(.*)\.(\d+)(\.|$)", key) for key in flatten(node))
    return max(((int(place[2]), place[1]) for place in places if place and place[2] != "0"), default=(0, None))[1]


def _grids(found: list[Wrapped], entity: str | None, label: str) -> list[Grid]:
    for wrapped in found:
        wrapped.rows = list(map(flat_record, wrapped.rows))
    above = tuple((key.rpartition(".")[2], str(value)) for key, value in found[0].context.items())
    metric, labels = choose_labels(found, entity)
    alike: dict[frozenset[str], list[Wrapped]] = {}
    for wrapped in found:
        alike.setdefault(frozenset().union(*wrapped.rows), []).append(wrapped)
    if len(alike) > MAX_TABLES:
        refuse(f"{label} holds more than {MAX_TABLES:,} different tables; split it")
    names = short_names(labels, frozenset().union(*alike))
    grids, before = [], 0
    for tables in alike.values():
        grid = records_grid(partial(_records, tables, names, before), sparse=True)
        grids.append(replace(grid, above=above, labels=tuple(names.values()), metric=names.get(metric or "")))
        before += sum(len(wrapped.rows) for wrapped in tables)
    return grids


def _records(tables: list[Wrapped], names: dict[str, str], number: int, _: OnFault) -> Iterator[tuple[int, Record]]:
    for wrapped in tables:
        labels = {name: wrapped.context.get(key) for key, name in names.items()}
        for row in wrapped.rows:
            yield (number := number + 1), labels | row
