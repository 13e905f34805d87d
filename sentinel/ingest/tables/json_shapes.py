"""The ways in which JSON holds rows over time, each turned into plain records. They are known by their times."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats.identifiers import words_of
from sentinel.ingest.formats.json_values import flatten
from sentinel.ingest.formats.numbers import to_number
from sentinel.ingest.tables.cell_kinds import DATE, mostly
from sentinel.ingest.tables.column_names import TIME_NAME, hints_at_time, names_an_item
from sentinel.ingest.tables.header import distinct
from sentinel.ingest.tables.json_records import Record

_SAMPLE = 20
_NAMES_OF_COLUMNS = ("columns", "column names", "fields", "labels", "legend", "header", "headers", "names", "cols")
_STEPS = ("step", "interval", "period", "resolution")


class Surroundings(NamedTuple):
    """What the objects around a list say of it."""

    times: list[Any] | None = None  # one for each value
    pace: tuple[float, float] | None = None  # or the first time, and the step
    names: tuple[list[str], ...] = ()  # lists that may name its columns, the nearest first
    legends: tuple[list[Record], ...] = ()  # lists of objects, which may describe its series one by one

    def within(self, node: Record) -> "Surroundings":
        """Those of the lists in `node`. Its plain objects count too, such as `meta` or `schema`."""
        near = {key: value for child in node.values() if type(child) is dict for key, value in child.items()} | node
        names = [found for key, value in near.items() if (found := _column_names(key, value))]
        times = next((value for key, value in near.items() if _is_time_axis(key, value)), self.times)
        start, step = near.get("start"), next((near[key] for key in _STEPS if key in near), None)
        is_paced = _is_epoch(start) and to_number(step) > 0
        pace = (to_number(start), to_number(step)) if is_paced else self.pace
        legends = [value for value in node.values() if type(value) is list and value and type(value[0]) is dict]
        return Surroundings(times, pace, (*names, *self.names), tuple(legends))

    def times_for(self, count: int, key: str) -> list[Any] | None:
        if self.times is not None:
            return self.times if len(self.times) == count else None
        if self.pace and key in ("data", "values"):
            return [self.pace[0] + at * self.pace[1] for at in range(count)]
        return None

    def names_for(self, width: int) -> list[str] | None:
        return next((names for names in self.names if len(names) == width), None)


def is_scalar(value: Any) -> bool:
    return type(value) not in (dict, list)


def is_date(value: Any) -> bool:
    return type(value) is str and len(value) < 80 and DATE.fullmatch(value) is not None


def is_time(value: Any) -> bool:
    return is_date(value) or _is_epoch(value)


def has_time(record: Record) -> bool:
    """Also one that cannot be read, so that the cause is told."""
    return any(
        is_date(value)
        or (_is_epoch(value) and hints_at_time(key))
        or (type(value) is str and ":" in value and TIME_NAME.fullmatch(key))
        for key, value in flatten(record).items()
    )


def flat_record(record: Record) -> Record:
    """Items in a list go by their ids, if they have any, for their places may change from one record to the next."""
    return flatten(record if all(map(is_scalar, record.values())) else _keyed(record))


def rows_of_object(node: Record) -> list[Record] | None:
    """An object whose keys are times or row numbers, or whose values are columns of that kind."""
    columns = list(node.values())
    if columns and all(type(column) is dict and _has_row_keys(column) for column in columns):
        keys = dict.fromkeys(key for column in columns for key in column)
        if all(is_scalar(value) for column in columns for value in column.values()):
            node = {key: {name: column.get(key) for name, column in node.items()} for key in keys}
    if not _has_row_keys(node):
        return None
    if is_time(next(iter(node))):
        rows = [{"value": row} if type(row) is not dict else row for row in node.values()]
        if any(type(row.get("value")) is list and not all(map(is_scalar, row["value"])) for row in rows[:_SAMPLE]):
            return None  # a list of rows for each day
        name = "index" if "time" in rows[0] else "time"
        return [{name: key} | row for key, row in zip(node, rows, strict=True)]
    rows = list(node.values())
    return rows if all(type(row) is dict for row in rows) and mostly(has_time, rows[:_SAMPLE]) else None


def rows_of_lists(lists: list[list[Any]], key: str, around: Surroundings) -> list[Record] | None:
    """Rows or columns without keys: pairs, values under `columns`, or values beside a list of times."""
    if len(lists) > 1 and all(type(cell) is str and not is_time(cell) for cell in lists[0]):
        if not any(map(is_time, lists[1])):
            return None
        around, lists = around._replace(names=(lists[0],)), lists[1:]
    if _is_times(lists[0]) and len(lists[0]) > 1 and not _time_places(lists) and len(set(map(len, lists))) == 1:
        lists = list(map(list, zip(*lists, strict=True)))  # a list for each column
    width = max(map(len, lists))
    names = around.names_for(width)
    beside = around.times_for(len(lists), key)
    places = _time_places(lists)
    if beside and (around.times or not places or names):
        times, names = beside, names or _default_names(width)
        return _records(
            ["index" if "time" in names else "time", *names], ([t, *row] for t, row in zip(times, lists, strict=True))
        )
    if names is None and places:
        names = list(around.names_for(width - 1) or _default_names(width - 1))
        names.insert(_steadiest(lists, places), "time")
    return _records(names, iter(lists)) if names and places else None


def _records(names: list[str], rows: Iterator[list[Any]]) -> list[Record]:
    keys = distinct(names)
    return [dict(zip(keys, row, strict=False)) for row in rows]


def _default_names(count: int) -> list[str]:
    return ["value"] if count == 1 else [f"column{at + 2}" for at in range(count)]


def _time_places(lists: list[list[Any]]) -> list[int]:
    columns = zip(*lists[:_SAMPLE], strict=False)
    return [at for at, column in enumerate(columns) if _is_times(list(column))]


def _steadiest(lists: list[list[Any]], places: list[int]) -> int:
    """Of pairs in which both could be the time, as when a value counts a billion bytes."""

    def unsteadiness(at: int) -> tuple[bool, float, float]:
        if is_date(lists[0][at]):
            return False, 0.0, 0.0
        steps = [to_number(b[at]) - to_number(a[at]) for a, b in pairwise(lists[:200])] or [0.0]
        usual = median(steps)
        # Clocks step by round numbers.
        return True, sum(not abs(step - usual) < abs(usual) / 100 for step in steps), float(usual % 5 != 0)

    first, *others = sorted(places, key=unsteadiness)
    if others and unsteadiness(others[0]) == unsteadiness(first) and not is_date(lists[0][first]):
        raise RejectedError("malformed", f"nothing tells which number in {lists[0]!r:.80} is the time")
    return first


def _is_epoch(value: Any) -> bool:
    number = to_number(value)
    return number >= 6e8 and any(6e8 <= number / unit < 4.1e9 for unit in (1, 1e3, 1e6, 1e9))


def _is_times(values: list[Any]) -> bool:
    return bool(values) and 10 * sum(map(is_time, values[:_SAMPLE])) >= 9 * len(values[:_SAMPLE])


def _is_time_axis(key: str, value: Any) -> bool:
    if type(value) is not list or not _is_times(value):
        return False
    return hints_at_time(key.removesuffix("s")) or hints_at_time(key) or is_date(value[0])


def _has_row_keys(node: Record) -> bool:
    return bool(node) and all(key.isdigit() or is_time(key) for key in node)


def _column_names(key: str, value: Any) -> list[str] | None:
    if type(value) is not list or words_of(key) not in _NAMES_OF_COLUMNS:
        return None
    names = [item.get("name", item.get("text", item.get("label"))) if type(item) is dict else item for item in value]
    return list(map(str, names)) if all(name is not None and is_scalar(name) for name in names) else None


def _keyed(node: Any) -> Any:
    if type(node) is dict:
        return {key: _keyed(value) for key, value in node.items()}
    if type(node) is list and node and all(type(item) is dict for item in node):
        for key in node[0]:
            ids = [item.get(key) for item in node]
            kinds = set(map(type, ids))
            is_id = names_an_item(key) or key.lower() in ("name", "key", "label") or (key == "cpu" and kinds == {str})
            if is_id and kinds in ({str}, {int}) and len(set(ids)) == len(ids):
                return {str(item[key]): _keyed({k: v for k, v in item.items() if k != key}) for item in node}
        return list(map(_keyed, node))
    return node
