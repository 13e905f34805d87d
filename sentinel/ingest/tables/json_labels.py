"""Chooses, from all that a JSON wrapper says, what names its rows and tells its lists apart."""

import re
from typing import Any

from sentinel.ingest.formats.identifiers import tells_devices_apart
from sentinel.ingest.tables.column_names import (
    entity_column,
    hints_at_time,
    is_plain_value,
    named_at_any_depth,
    names_an_item,
)
from sentinel.ingest.tables.json_records import Record
from sentinel.ingest.tables.json_shapes import is_date, is_time
from sentinel.ingest.tables.json_wrappers import Wrapped

_METRIC = ("metricname", "metrictype", "metricid", "metric", "target", "label", "measurement", "namevalue", "name")
_KEY = "key#"  # and a depth: the key on the way to the rows, as one more value of their context


def choose_labels(found: list[Wrapped], wanted: str | None) -> tuple[str | None, list[str]]:
    """The key that names the metric; and all that say whose and what the rows are, or tell two lists apart."""
    for wrapped in found:
        context = {key: value for key, value in wrapped.context.items() if _may_label(key, value)}
        wrapped.context = {
            f"{_KEY}{depth}": key for depth, key in enumerate(wrapped.path) if not is_time(key)
        } | context
    values = {key: value for wrapped in found for key, value in wrapped.context.items()}
    words = [key for key, value in values.items() if type(value) is str]
    ids = [key for key in words if tells_devices_apart(key) and len(key.rpartition(".")[2]) > 3]
    asked = next((key for key in values if wanted in (key, key.rpartition(".")[2])), None)
    entity = asked or entity_column(words)
    nearest_first = sorted((key for key in words if key != entity), key=lambda key: -len(_shared_path(key, found)))
    metric = _metric_key(nearest_first)
    entity = entity or next((key for key in ids if key != metric and names_an_item(key)), None)
    labels = [key for key in (entity, metric) if key]

    def kinds(keys: list[str]) -> int:
        return len({tuple(wrapped.context.get(key) for key in keys) for wrapped in found})

    known = kinds(labels)
    for key in sorted(values, key=lambda key: (not names_an_item(key), key not in words)):
        if known == len(found):
            break
        if key.startswith(_KEY) and not _shares_fields(found, labels, key):
            continue
        if (finer := kinds([*labels, key])) > known and (key in words or names_an_item(key) or _overlap(found, labels)):
            if key.startswith(_KEY) and not metric and any(map(is_plain_value, found[0].rows[0])):
                metric = key
            labels, known = [*labels, key], finer
    if known < len(found) and _overlap(found, labels):
        for at, wrapped in enumerate(found, 1):
            wrapped.context["list"] = f"list {at}"
        labels.append("list")
    return metric, labels


def _shares_fields(found: list[Wrapped], labels: list[str], key: str) -> bool:
    """Whether lists that differ in the key have a field in common, which would be one series without it."""
    seen: dict[tuple[Any, ...], Any] = {}
    for wrapped in found:
        kind, own = tuple(map(wrapped.context.get, labels)), wrapped.context.get(key)
        fields = {name for row in wrapped.rows[:20] for name, value in row.items() if not _is_key(name, value)}
        if any(seen.setdefault((kind, name), own) != own for name in fields):
            return True
    return False


def _may_label(key: str, value: Any) -> bool:
    """Pages of one list differ in their times and tokens."""
    is_paging = re.search(r"token|cursor|next|page|status|request", key.rpartition(".")[2], re.IGNORECASE)
    return type(value) in (str, int) and not is_paging and (tells_devices_apart(key) or not is_time(value))


def _overlap(found: list[Wrapped], labels: list[str]) -> bool:
    """Whether two lists that the labels do not tell apart differ at the same time, and so are no pages of one."""
    seen: dict[tuple[Any, ...], Record] = {}
    for wrapped in found:
        kind = tuple(wrapped.context.get(key) for key in labels)
        rows = {
            (kind, frozenset(row), *(value for key, value in row.items() if _is_key(key, value))): row
            for row in wrapped.rows[:200]
        }
        if any(seen.setdefault(key, row) != row for key, row in rows.items()):
            return True
    return False


def _is_key(name: str, value: Any) -> bool:
    return is_date(value) or (is_time(value) and hints_at_time(name)) or names_an_item(name)


def _metric_key(keys: list[str]) -> str | None:
    own = [key for key in keys if not re.search(r"\.\d+\.", key)]
    return next((key for key in own if key.endswith("__name__")), None) or next(
        filter(None, (named_at_any_depth(own, (meaning,)) for meaning in _METRIC)), None
    )


def _shared_path(key: str, found: list[Wrapped]) -> list[str]:
    """How deep on the way to the rows a key stands."""
    return [step for step, own in zip(key.split("."), found[0].path, strict=False) if step == own]


def short_names(keys: list[str], taken: frozenset[str]) -> dict[str, str]:
    """The last steps of each path, as many as make it unique."""
    names: dict[str, str] = {}
    for key in keys:
        steps = key.replace(_KEY, "key").split(".")
        least = 2 if steps[-1] in ("name", "value") or steps[-1].isdigit() else 1
        ends = [".".join(steps[-count:]) for count in range(least, len(steps) + 2)] + [f"{key} (label)"]
        names[key] = next(end for end in ends if end not in taken and end not in names.values())
    return names
