"""Compares each entity with its group, once in a period."""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Rows
from sentinel.detector import clock, peers
from sentinel.detector.parameters import Parameters
from sentinel.engine.alerts.alert import Blamed
from sentinel.engine.census import Census, Lineup, line_up, take_census
from sentinel.engine.commands import Compared, Outlier
from sentinel.engine.registry.registry import Registry

PERIOD = clock.PERIOD
_FRESH_FOR = 3  # cadences
_NOBODY = Lineup(np.zeros(0, np.int32), np.zeros(0, np.int64), [])


class Comparison:
    """Within one engine. The lineup is kept until the registry changes."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self._version, self._lineup = registry, -1, _NOBODY

    def run(self, time: float, parameters: Rows) -> Compared:
        registry = self._registry
        if self._version != registry.version:
            self._version, self._lineup = registry.version, line_up([take_census(registry)])

        def name(row: int) -> tuple[str, str, str]:
            entity = registry.series["entity"].item(row)
            return registry.entity_table.name(entity), registry.series_table.name(row), self._lineup.groups[entity]

        levels = _levels_of(registry, self._lineup.rows, time)
        return Compared(time, _outliers(levels, self._lineup, name, parameters))


class Levels(msgspec.Struct):
    """What one of several engines brings to a comparison."""

    census: Census
    levels: bytes


def take_levels(registry: Registry, time: float) -> Levels:
    rows = np.arange(len(registry.series_table.names), dtype=np.int32)
    return Levels(take_census(registry), _levels_of(registry, rows, time).tobytes())


def compare_across(parts: Sequence[Levels], time: float) -> list[Compared]:
    """The outliers of each part."""
    censuses, parameters = [part.census for part in parts], Parameters().as_record()
    levels = np.frombuffer(b"".join(part.levels for part in parts), peers.LEVEL)
    lineup, results = line_up(censuses), [Compared(time, []) for _ in censuses]
    first_rows = np.cumsum([0, *(len(census.name_of) // 4 for census in censuses)])
    first_entities = np.cumsum([0, *(len(census.entities) for census in censuses)])
    owners: dict[str, Compared] = {}

    def name(row: int) -> tuple[str, str, str]:
        part = int(np.searchsorted(first_rows, row, "right")) - 1
        census, row = censuses[part], row - first_rows[part]
        entity, series = (np.frombuffer(column, np.int32)[row] for column in (census.entity_of, census.name_of))
        owners[census.entities[entity]] = results[part]
        return census.entities[entity], census.names[series], lineup.groups[first_entities[part] + entity]

    for outlier in _outliers(levels[lineup.rows], lineup, name, parameters):
        owners[outlier.entity].outliers.append(outlier)
    return results


def _levels_of(registry: Registry, rows: Rows, time: float) -> Rows:
    """NaN for a series that has no value at `time`, which is by Sentinel's clock."""
    levels = np.empty(len(rows), peers.LEVEL)
    _take_levels(levels, rows, registry.entities, registry.series, registry.models, time)
    return levels


@kernel
def _take_levels(levels: Rows, rows: Rows, entities: Rows, all_series: Rows, models: Rows, time: float) -> None:
    for at, row in enumerate(rows):
        series = all_series[row]
        peers.take_level(levels[at], series, models[row])
        age = abs(time - series.time - entities[series.entity].clock_lag)
        if not series.has_value or age > max(_FRESH_FOR * series.cadence, PERIOD):
            levels[at].value = math.nan


def _outliers(
    levels: Rows, lineup: Lineup, name: Callable[[int], tuple[str, str, str]], parameters: Rows
) -> list[Outlier]:
    found = np.empty(len(levels), peers.OUTLIER)
    count = peers.compare(levels, lineup.ends, np.empty(2 * len(levels)), found, parameters[0])
    outliers = []
    for at, others, low, median, high, excess in found[:count].tolist():
        entity, series, group = name(int(lineup.rows[at]))
        seen = Blamed(series, float(levels["value"][at]), median, low, high, finding="peer", group=group, peers=others)
        outliers.append(Outlier(entity, seen, excess))
    return outliers
