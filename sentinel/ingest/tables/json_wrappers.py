"""Finds the rows that an API's answer wraps in objects, however deep, with what those objects say about them."""

from dataclasses import dataclass, field
from typing import Any

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats.json_values import flatten
from sentinel.ingest.formats.limits import MAX_NESTING
from sentinel.ingest.tables.cell_kinds import mostly
from sentinel.ingest.tables.column_names import TIME_NAME, names_an_item
from sentinel.ingest.tables.json_records import Record
from sentinel.ingest.tables.json_shapes import Surroundings, has_time, is_scalar, is_time, rows_of_lists, rows_of_object

_SAMPLE = 20
_LONGEST_LABEL_LIST = 32


@dataclass
class Wrapped:
    rows: list[Record]
    path: tuple[str, ...]  # the keys that lead to the rows
    context: Record = field(default_factory=dict)  # the values beside that way, by their paths


def find_wrapped(document: Any) -> list[Wrapped]:
    """Raises RejectedError."""
    return _find(document, (), Surroundings(), 0)


def _find(node: Any, path: tuple[str, ...], around: Surroundings, depth: int) -> list[Wrapped]:
    if depth > MAX_NESTING:
        raise RejectedError("too_deep", f"JSON nested over {MAX_NESTING} levels deep")
    if type(node) is dict:
        return _in_object(node, path, around, depth + 1)
    return _in_list(node, path, around, depth + 1) if type(node) is list and node else []


def _in_object(node: Record, path: tuple[str, ...], around: Surroundings, depth: int) -> list[Wrapped]:
    if rows := rows_of_object(node):
        return [Wrapped(rows, path)]
    if all(map(is_scalar, node.values())):
        return []
    around = around.within(node)
    columns = _parallel_columns(node, around)
    found = [Wrapped(_rows_of_columns(columns, around), path)] if columns else []
    beside = {}
    for key, child in node.items():
        if key not in columns and child is not around.times:
            inner = _find(child, (*path, key), around, depth)
            found += inner
            if not inner and (type(child) is not list or len(child) <= _LONGEST_LABEL_LIST):
                beside[key] = child
    if not found:
        rows = list(node.values())  # records under keys of their own, as document stores keep them
        is_keyed = len(rows) > 2 and all(type(row) is dict and row.keys() == rows[0].keys() for row in rows)
        is_keyed = is_keyed and has_time(rows[0])
        return [Wrapped([{"id": key} | row for key, row in node.items()], path)] if is_keyed else []
    context = {".".join((*path, key)): value for key, value in flatten(_with_tags(beside)).items()}
    for wrapped in found:
        wrapped.context |= context
    return found


def _in_list(items: list[Any], path: tuple[str, ...], around: Surroundings, depth: int) -> list[Wrapped]:
    items = [item for item in items if item is not None]
    kinds, key = set(map(type, items)), path[-1] if path else ""
    if kinds == {list} and all(is_scalar(cell) for row in items[:_SAMPLE] for cell in row) and any(items):
        if rows := rows_of_lists(list(filter(None, items)), key, around):
            return [Wrapped(rows, path)]
        return _series_beside_times(items, path, around)
    if kinds == {dict} and mostly(has_time, sample := items[:_SAMPLE]):
        # An item that has a time is a row, unless it is there to hold rows: then its time says when it was sent.
        is_row = not any(len(inner.rows) > 1 for item in sample for inner in _find(item, path, around, depth))
        if is_row and not all(_find(item, path, around, depth) for item in sample):
            return [Wrapped(_with_owner(items), path)]
    found = []
    for item in items:
        inner = _find(item, path, around, depth)
        found += inner + (_own_readings(item, path) if inner and len(items) > 1 and type(item) is dict else [])
    return found


def _own_readings(item: Record, path: tuple[str, ...]) -> list[Wrapped]:
    """A record may have a time and readings of its own, beside a list of events."""
    row = {key: value for key, value in item.items() if type(value) in (int, float) or TIME_NAME.fullmatch(key)}
    if len(row) < 2 or not any(TIME_NAME.fullmatch(key) and is_time(value) for key, value in row.items()):
        return []
    context = {key: value for key, value in item.items() if is_scalar(value)}
    row = {key: value for key, value in row.items() if not names_an_item(key)}
    return [Wrapped([row], path, {".".join((*path, key)): value for key, value in context.items()})]


def _parallel_columns(node: Record, around: Surroundings) -> dict[str, list[Any]]:
    lists = {key: value for key, value in node.items() if type(value) is list and value and all(map(is_scalar, value))}
    lists = {key: value for key, value in lists.items() if value is not around.times and value not in around.names}
    columns = {key: value for key, value in lists.items() if around.times_for(len(value), key)}
    if around.times and any(value is around.times for value in node.values()):
        for key, value in lists.items():
            if key not in columns and type(value[0]) in (int, float) and 2 * len(value) >= len(around.times) > 2:
                raise RejectedError("malformed", f"{key!r:.80} has {len(value)} values for {len(around.times)} times")
    return columns


def _rows_of_columns(columns: dict[str, list[Any]], around: Surroundings) -> list[Record]:
    key, first = next(iter(columns.items()))
    columns = {"index" if "time" in columns else "time": around.times_for(len(first), key) or []} | columns
    return [dict(zip(columns, row, strict=False)) for row in zip(*columns.values(), strict=False)]


def _series_beside_times(lists: list[list[Any]], path: tuple[str, ...], around: Surroundings) -> list[Wrapped]:
    """A list of values for each series, all at the same times."""
    if not around.times or any(len(values) != len(around.times) for values in lists):
        return []
    legend = next((legend for legend in around.legends if len(legend) == len(lists)), None)
    if legend and not around.names_for(len(lists)) and all(type(about) is dict for about in legend):
        return [
            Wrapped(_rows_of_columns({"value": values}, around), path, flatten(_with_tags(dict(about))))
            for values, about in zip(lists, legend, strict=True)
        ]
    names = around.names_for(len(lists)) or [f"series{at + 1}" for at in range(len(lists))]
    return [Wrapped(_rows_of_columns(dict(zip(names, lists, strict=True)), around), path)]


def _with_tags(beside: Record) -> Record:
    """A list such as ["host:a", "env:prod"] as an object."""
    for key, tags in beside.items():
        if type(tags) is list and tags and all(type(tag) is str and ":" in tag for tag in tags):
            beside[key] = dict(tag.split(":", 1) for tag in tags)
    return beside


def _with_owner(rows: list[Record]) -> list[Record]:
    """To save space, an answer may say in the first row alone whose a list is."""
    owner = {key: value for key, value in rows[0].items() if names_an_item(key)}
    return rows if not owner or any(owner.keys() & row.keys() for row in rows[1:-1]) else [owner | row for row in rows]
