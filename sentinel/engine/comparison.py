"""Compares each entity with its group, once in a period: within one engine, or across several."""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.prefetch import prefetch
from sentinel.common.records import Rows, offset_of
from sentinel.detector import clock, peers
from sentinel.detector.forecast.regressors import REGRESSORS
from sentinel.detector.parameters import Parameters
from sentinel.detector.series_model import MODEL
from sentinel.engine import membership
from sentinel.engine.alerts.alert import Blamed
from sentinel.engine.census import Census, Lineup, line_up, take_census
from sentinel.engine.commands import Compared, Outlier
from sentinel.engine.registry.registry import Registry

PERIOD = clock.PERIOD
_FRESH_FOR = 3  # cadences
_AHEAD = 12  # rows that are fetched before they are read
_RESIDUALS_AT, _LEVEL_AT = offset_of(MODEL, "residuals"), offset_of(MODEL, "level")
_DAYS_AT = offset_of(MODEL, "regressors") + offset_of(REGRESSORS, "days")
_Name = Callable[[int], tuple[int, str]]  # of a series' row: its entity's, and its name


class Comparison:
    """Within one engine. The lineup is kept until the registry changes."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self._version = registry, -1
        self._lineup: Lineup

    def run(self, time: float, parameters: Rows) -> Compared:
        registry = self._registry
        if self._version != registry.version:
            self._version, self._lineup = registry.version, line_up([take_census(registry)])

        if not len(self._lineup.rows):
            return Compared(time, [])

        def name(row: int) -> tuple[int, str]:
            return registry.series["entity"].item(row), registry.series_table.name(row)

        levels = self._lineup.pick(_levels_of(registry, time))
        return _compare(
            self._lineup, levels, membership.members_of(registry), registry.entity_table.name, name, time, parameters
        )


class Levels(msgspec.Struct):
    """What one of several engines brings to a comparison."""

    census: Census
    levels: bytes
    members: bytes


def take_levels(registry: Registry, time: float) -> Levels:
    return Levels(
        take_census(registry), _levels_of(registry, time).tobytes(), membership.members_of(registry).tobytes()
    )


def compare_across(parts: Sequence[Levels], time: float) -> list[Compared]:
    """The result for each part."""
    censuses = [part.census for part in parts]
    lineup, entities = line_up(censuses), [entity for census in censuses for entity in census.entities]
    first_rows = np.cumsum([0, *(len(census.name_of) // 4 for census in censuses)])
    first_entities = np.cumsum([0, *(len(census.entities) for census in censuses)])

    def name(row: int) -> tuple[int, str]:
        part = int(np.searchsorted(first_rows, row, "right")) - 1
        census, row = censuses[part], row - first_rows[part]
        entity, series = (np.frombuffer(column, np.int32)[row] for column in (census.entity_of, census.name_of))
        return first_entities[part] + entity, census.names[series]

    levels = lineup.pick(np.frombuffer(b"".join(part.levels for part in parts), peers.LEVEL))
    members = np.frombuffer(b"".join(part.members for part in parts), membership.MEMBER)
    whole = _compare(lineup, levels, members, entities.__getitem__, name, time, Parameters().as_record())
    return [_part_of(whole, set(census.entities)) for census in censuses]


def _part_of(whole: Compared, entities: set[str]) -> Compared:
    standings = {name: standing for name, standing in whole.standings.items() if name in entities}
    return Compared(whole.time, [one for one in whole.outliers if one.entity in entities], standings)


def _compare(
    lineup: Lineup,
    picked: tuple[Rows, Rows],
    members: Rows,
    entity: Callable[[int], str],
    name: _Name,
    time: float,
    parameters: Rows,
) -> Compared:
    levels, rare = picked
    found, outliers = np.empty(len(levels), peers.OUTLIER), []
    count = peers.compare(levels, lineup.ends, np.empty(2 * len(levels)), found, parameters[0])
    for at, others, low, median, high, excess in found[:count].tolist():
        owner, series = name(int(lineup.rows[at]))
        value, group = float(levels["value"][at]), lineup.titles[lineup.groups[owner]]
        seen = Blamed(series, value, median, low, high, finding="peer", group=group, peers=others)
        outliers.append(Outlier(entity(owner), seen, excess, is_doubtful=bool(levels["kind"][at] == peers.STILL)))
    groups = lineup.groups[lineup.rare_owners]
    twins = np.bincount(lineup.groups, members["overdue"] >= time)[groups] - 1
    excesses = rare["value"] / np.maximum(rare["noise"], 1e-30)
    for at in np.flatnonzero((excesses > peers.LOOSELY) & (twins >= peers.FEWEST - 1) & (rare["side"] >= 0)).tolist():
        (owner, series), group = name(int(lineup.rare[at])), lineup.titles[groups[at]]
        seen = Blamed(series, float(rare["value"][at]), 0, 0, 0, finding="peer", group=group, peers=int(twins[at]))
        outliers.append(Outlier(entity(owner), seen, float(excesses[at]), is_doubtful=True))
    standings = membership.standings(members, lineup.groups, time)
    return Compared(time, outliers, {entity(at): standing for at, standing in standings.items()})


def _levels_of(registry: Registry, time: float) -> Rows:
    """NaN for a series that has no value at `time`, which is by Sentinel's clock."""
    levels = np.empty(len(registry.series_table.names), peers.LEVEL)
    _take_levels(levels, registry.entities, registry.series, registry.models, time)
    return levels


@kernel
def _take_levels(levels: Rows, entities: Rows, all_series: Rows, models: Rows, time: float) -> None:
    for row in range(len(levels)):
        series = all_series[row]
        prefetch(models, row + _AHEAD, _RESIDUALS_AT, _LEVEL_AT + 24)
        prefetch(models, row + _AHEAD, _DAYS_AT, _DAYS_AT + 1)
        peers.take_level(levels[row], series, models[row])
        entity = entities[series.entity]
        age = abs(time - series.time - entity.clock_lag)
        if not series.has_value or age > max(_FRESH_FOR * max(series.cadence, entity.longest_gap), PERIOD):
            levels[row].value = math.nan
