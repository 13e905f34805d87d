"""Which columns of a table a model takes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sentinel.common.errors import UserError
from sentinel.common.text import listed
from sentinel.ingest.tables.header import are_numbered
from sentinel.ingest.tables.table import Table
from sentinel.supervised.labels import holds_classes
from sentinel.supervised.learners.options import CLASSIFIERS, MAX_FEATURES, WITHOUT_TARGET, Kind, Options
from sentinel.supervised.model import ModelInfo, Origin

OnNote = Callable[[str], None]

_ROW_NUMBER = re.compile(r"column1|unnamed: 0|id|index|row|#", re.IGNORECASE)
_TIME = re.compile(r"time|timestamp|ts|epoch|date", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnChoice:
    """Columns as the user named them. Each entry may list several, with commas."""

    targets: Sequence[str] = ()
    features: Sequence[str] = ()
    ignored: Sequence[str] = ()


def choose(table: Table, kind: Kind, options: Options, choice: ColumnChoice, on_note: OnNote) -> ModelInfo:
    targets, features, ignored = (_named(table, names) for names in (choice.targets, choice.features, choice.ignored))
    if kind in WITHOUT_TARGET and targets:
        raise UserError(f"{kind} has no target; leave a column out with --ignore")
    if kind not in WITHOUT_TARGET and not targets:
        targets = [name for name in table.names if name not in (*features, *ignored)][-1:]
        if not targets:
            raise UserError(f"no column of {table.source.label} is left for the target")
    if both := [name for name in features if name in targets]:
        raise UserError(f"{both[0]!r} cannot be both a feature and the target")
    if not features:
        for name in (name for name in table.names if name not in (*targets, *ignored)):
            if reason := _why_no_feature(table, name):
                on_note(f"column {name!r:.60} is left out: it {reason}")
            else:
                features.append(name)
    if not features:
        beside = f" beside the target {targets[0]!r:.60}" if targets else ""
        raise UserError(f"{table.source.label} has no column of numbers to learn from{beside}")
    if len(features) > MAX_FEATURES:
        raise UserError(f"{table.source.label} has {len(features):,} features; a model takes {MAX_FEATURES:,} at most")
    classifies = kind in CLASSIFIERS or options.task == "classes"
    if kind == "mlp" and options.task is None and len(targets) == 1:
        classifies = holds_classes(table, targets[0])
    if classifies and len(targets) > 1:
        raise UserError("classes are taken from one column; give --target once")
    for name in features if classifies else features + targets:
        if not table.holds_numbers(name):
            fix = "leave it out" if name in features else "name another --target, or learn classes with logistic"
            raise UserError(f"column {name!r:.60} holds text, where {kind} needs numbers; {fix}")
    origin = Origin(table.has_header, list(table.names)) if len(table.names) <= MAX_FEATURES else None
    classes: list[str] | None = [] if classifies else None
    return ModelInfo(kind=kind, options=options, features=features, targets=targets, classes=classes, origin=origin)


def match(table: Table, info: ModelInfo, wanted: Sequence[str], extra: int = 0) -> list[str]:
    """The table's columns for those of a model: by name where both have names, and else by position.

    The last `extra` columns are the caller's.
    """
    names, origin, label = table.names[: len(table.names) - extra], info.origin, table.source.label
    by_name = {name.casefold(): name for name in names} | {name: name for name in names}
    found = [by_name.get(name) or by_name.get(name.casefold()) for name in wanted]
    if table.has_header and all(found):
        return [name for name in found if name]
    if table.has_header and not are_numbered(names) and (origin is None or origin.has_header):
        missing = wanted[found.index(None)]
        raise UserError(f"{label} has no column {missing!r:.60}, which the model needs; it has {table.listed_names}")
    whole = origin.columns if origin else []
    for layout in (whole, [name for name in whole if name not in info.targets], wanted):
        if len(layout) == len(names) and set(wanted) <= set(layout):
            return [names[layout.index(name)] for name in wanted]
    raise UserError(f"{label} has {len(table.names)} columns, and the model needs {len(wanted)}: {listed(wanted)}")


def check_same_targets(table: Table, info: ModelInfo, targets: Sequence[str]) -> None:
    if targets and _named(table, targets) != match(table, info, [*info.features, *info.targets])[len(info.features) :]:
        raise UserError(f"the saved model predicts {listed(info.targets) or 'no target'}, and that cannot change")


def _named(table: Table, entries: Sequence[str]) -> list[str]:
    names = (name for entry in entries for name in ([entry] if entry in table.names else entry.split(",")))
    return list(dict.fromkeys(map(table.column, names)))


def _why_no_feature(table: Table, name: str) -> str | None:
    """A row's number gives away the class in a sorted file, and a time makes every later row unusual."""
    if not table.holds_numbers(name):
        return "holds text"
    if not table.first.sample(name) and not any(chunk.sample(name) for chunk in table.preview()):
        return "is empty"
    if table.has_header and len(table.names) > 2 and (_ROW_NUMBER.fullmatch(name) or _TIME.fullmatch(name)):
        values = table.number_reader(name).read(table.first.columns[name])[0]
        values = values[np.isfinite(values)]
        if _TIME.fullmatch(name):
            return "holds times (--features takes it all the same)" if (values > 1e9).all() else None
        if len(np.unique(values)) == len(values) and (values == values.round()).all():
            return "numbers the rows (--features takes it all the same)"
    return None
