"""A user's list of deploys and other events: a time, and if known an end, the entities, a kind and a text."""

import re
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec

from sentinel.common.annotations import MOST_KEPT, Annotation, parse_selector
from sentinel.common.errors import UserError
from sentinel.ingest.tables.column_names import entity_column, named
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.source import Source
from sentinel.ingest.tables.table import Table
from sentinel.ingest.tables.time_column import with_clock
from sentinel.replay.incidents import read_spans, time_columns

_MATCH = ("match", "pattern", "entities", "hosts")
_KIND = ("kind", "type")
_TEXT = ("text", "version", "description", "title", "message", "note", "event", "name")
_LABEL = "labels."  # as JSON's object of labels is flattened


def read_events(path: Path, options: ReadOptions, zone: ZoneInfo) -> list[Annotation]:
    """Oldest first. Of the options, only those hold that are a habit of the user rather than a trait of one file."""
    with Source(path, options.encoding) as source:
        table = Table(source, ReadOptions(dates=options.dates))
        times, events = time_columns(table), list[Annotation]()
        columns = _columns(table, times)
        for chunk in table.chunks():
            if len(events) + len(chunk) > MOST_KEPT:
                raise UserError(f"{source.label} has more than {MOST_KEPT:,} events")
            starts, ends = read_spans(table, chunk, times, zone)
            cells = {field: chunk.text(name).to_pylist() for field, name in columns.items()}
            for row, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
                try:
                    events.append(_event(start, end, {field: own[row] for field, own in cells.items() if own[row]}))
                except (msgspec.ValidationError, UserError) as error:
                    raise UserError(f"{source.label}, line {chunk.lines[row]}: {error}") from None
    return sorted(events, key=lambda event: event.time)


def _columns(table: Table, times: tuple[str, str | None]) -> dict[str, str]:
    """By the field that they give. An unknown column may be the one that says whom an event is about."""
    labels = {name: name for name in table.names if name.startswith(_LABEL)}
    clocks = {part for name in filter(None, times) for part in with_clock(table, name)}
    names = [name for name in table.names if name not in labels and name not in clocks]
    found = {"match": named(names, _MATCH) or entity_column(names), "kind": named(names, _KIND)}
    found |= {"text": named(names, _TEXT), "labels": named(names, ("labels",)), "seconds": named(names, ("seconds",))}
    if not (found["match"] or found["labels"] or labels) and set(names) - set(found.values()):
        raise UserError(f"{table.source.label} needs a column named entity or labels; it has {table.listed_names}")
    return labels | {field: name for field, name in found.items() if name}


def _event(start: float, end: float, cells: dict[str, str]) -> Annotation:
    labels = parse_selector(re.findall(r"[^,;]+", cells.get("labels", "")))
    labels |= {field.removeprefix(_LABEL): cell for field, cell in cells.items() if field.startswith(_LABEL)}
    return msgspec.convert({"seconds": end - start, **cells, "time": start, "labels": labels}, Annotation, strict=False)
