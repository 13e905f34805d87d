"""Finds what the rules say about a series or an entity."""

import math
import re
from fnmatch import fnmatchcase
from functools import lru_cache

import msgspec

from sentinel.common.records import Record
from sentinel.common.samples import Labels
from sentinel.common.series_names import answers_to, split_name, tag_suffix
from sentinel.detector import counter
from sentinel.engine.settings import DetectionSettings, Rule

_CAPACITY = re.compile(r"(?<![a-z])(disk|df|fs|filesystem|storage|volume|mem|memory|ram|swap|inodes?)(?![a-z])", re.I)
_ACTIVITY = re.compile(r"(?<![a-z])(io|busy|util|time|cached?|buffer\w*|slab|reserved|active|inactive)(?![a-z])", re.I)
_USED_SHARE = re.compile(r"(?=.*(percent|pct|%))(?!.*(free|avail))", re.I)
_FREE = re.compile(r"(?=.*(free|avail))", re.I)
# Linux fills free memory with cache on purpose; only `available` runs out.
_FREE_MEMORY = re.compile(r"(?=.*(?<![a-z])(mem|memory|ram)(?![a-z]))(?=.*free)(?!.*swap)", re.I)
_PATH = re.compile(r"=/[^,}]*")  # a mount point says nothing of what is measured
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")  # as in MemAvailable
_DIRECTIONS = {"up": 1, "down": -1}


@lru_cache(maxsize=4096)
def limit_by_name(name: str) -> float:
    """The value at which a disk, a memory or the inodes are full, if the name says so; else NaN."""
    name = _HUMP.sub("_", _PATH.sub("", name))
    if not _CAPACITY.search(name) or _ACTIVITY.search(name) or _FREE_MEMORY.match(name):
        return math.nan
    return 100.0 if _USED_SHARE.match(name) else 0.0 if _FREE.match(name) else math.nan


class Rules:
    def __init__(self, settings: DetectionSettings) -> None:
        self._settings = settings
        self.label_tags = settings.all_label_tags

    def labels_for(self, entity: str) -> dict[str, str]:
        said = (rule.labels for rule in self._settings.rule if rule.labels and fnmatchcase(entity, rule.entity))
        return {key: value for labels in said for key, value in labels.items()}

    def group_for(self, entity: str) -> str | None:
        said = (rule.group for rule in reversed(self._settings.rule) if fnmatchcase(entity, rule.entity))
        return next((group for group in said if group is not None), None)

    def for_series(self, entity: str, name: str, labels: Labels) -> Rule:
        merged = _NO_RULE
        for rule in self._settings.rule:
            if fnmatchcase(entity, rule.entity) and _matches(rule.series, name, labels):
                said = {key: value for key, value in msgspec.structs.asdict(rule).items() if value is not None}
                merged = msgspec.structs.replace(merged, **said)
        return merged

    def apply_to_series(self, series: Record, name: str, rule: Rule) -> None:
        epsilon = self._settings.epsilon
        series["sensitivity"] = math.log(epsilon) / math.log(rule.epsilon or epsilon)
        series["limit"] = limit_by_name(name) if rule.limit is None else math.nan if rule.limit is False else rule.limit
        series["direction"] = _DIRECTIONS.get(rule.direction or "both", 0)
        series["min_deviation"] = rule.min_deviation or 0
        series["min_relative_deviation"] = rule.min_relative_deviation or 0
        series["min_duration"] = rule.min_duration_seconds or 0

    def apply_to_entity(self, entity: Record, name: str) -> None:
        said = [rule.ephemeral for rule in self._settings.rule if fnmatchcase(name, rule.entity)]
        entity["ephemeral"] = next((answer for answer in reversed(said) if answer is not None), False)
        windows = enumerate(self._settings.maintenance)
        entity["windows"] = sum(1 << number for number, window in windows if fnmatchcase(name, window.entity))


def _matches(pattern: str, name: str, labels: Labels) -> bool:
    """A pattern may spell out the series' labels, or leave them out."""
    if fnmatchcase(name, pattern):
        return True
    if not labels:
        return False
    metric, tags = split_name(name)
    spellings = (metric + tag_suffix(set(tags).difference(labels)), metric + tag_suffix({*tags, *labels}))
    return any(fnmatchcase(spelling, pattern) for spelling in spellings) or answers_to(pattern, name, labels)


def declared_kind(rule: Rule, name: str, format_says_counter: bool, format_says_gauge: bool) -> int | None:
    """None where the series' behaviour must tell."""
    if rule.kind:
        return counter.COUNTER if rule.kind == "counter" else counter.GAUGE
    if format_says_counter or format_says_gauge:
        return counter.COUNTER if format_says_counter else counter.GAUGE
    return None if math.isnan(limit_by_name(name)) and not isinstance(rule.limit, float) else counter.GAUGE


_NO_RULE = Rule()
