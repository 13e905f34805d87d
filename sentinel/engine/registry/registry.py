"""Which entities and series exist, and the row of each."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import repeat
from typing import cast

import numpy as np

from sentinel.common.quantities import DECLARABLE, unit_of
from sentinel.common.records import NOBODY, Rows
from sentinel.common.samples import Labels, Shape
from sentinel.common.series_names import answers_to, metric_of
from sentinel.detector import counter, harm, peers, series_model
from sentinel.detector.entity_model import ENTITY_MODEL
from sentinel.detector.forecast import exhaustion, history
from sentinel.engine import chart_history
from sentinel.engine.commands import Pause
from sentinel.engine.groups import NO_KIN, Kin, kin_of
from sentinel.engine.registry.members import Members
from sentinel.engine.registry.records import ENTITY, SERIES
from sentinel.engine.registry.table import Table
from sentinel.engine.rules.matching import Rules, declared_kind
from sentinel.engine.settings import MAX_LABEL_LENGTH, MAX_LABELS, DetectionSettings, Rule

_MOST_PAUSES, _MOST_RETIRED = 100, 10_000
_RATES_OF_A_COUNTER, _RESETS = 0.8, 3  # the least share of its readings that give a rate, but for so many
IGNORED = -2  # in place of the row of a series that a rule ignores
MANY = ""  # in place of the value of a label that tells an entity's series apart, and so does not describe it

# The arrays of the series table that hold what was learned.
LEARNED = {"series_models": series_model.MODEL, "hourly_histories": history.HISTORY}
SERIES_ARRAYS = {"series": SERIES, **LEARNED, "histories": chart_history.HISTORY}
ENTITY_ARRAYS = {"entities": ENTITY, "entity_evidence": ENTITY_MODEL}
FORECAST_ARRAYS = {"forecasts": exhaustion.FORECAST}


@lru_cache(maxsize=4096)
def _shared(kin: Kin) -> Kin:
    return kin


@lru_cache(maxsize=64)
def _kinds_without_rules(
    names: tuple[str, ...], given: tuple[str, ...], counters: frozenset[str], gauges: frozenset[str]
) -> list[int | None]:
    rule, both = Rule(), zip(names, given, strict=True)
    return [declared_kind(rule, name, written in counters, written in gauges) for name, written in both]


class Registry:
    def __init__(self, settings: DetectionSettings) -> None:
        self.entity_table = Table(**ENTITY_ARRAYS)
        self.series_table = Table(**SERIES_ARRAYS)
        self.forecast_table = Table(**FORECAST_ARRAYS)  # apart, since few series measure capacity
        self.forecast_table.add("")
        self.entity_rows: dict[str, int] = {}
        self.members = Members(self.series_table)
        self.pauses: list[Pause] = []  # kept for the entities that appear during one
        self.retired: dict[str, float] = {}  # when each was forgotten, until it reports again
        self.contested: dict[int, float] = {}  # by series: since when its name has also come with other labels
        self.on_naming: Callable[[str, dict[str, str]], None] = lambda *_: None  # an entity; its old and new names
        self.version = 0  # rises whenever a series, a name, a label or a rule has changed
        self._kins: list[Kin | None] = []  # by entity row; None until it is asked for
        self.settings = settings
        self._rules = Rules(settings)

    @property
    def entities(self) -> Rows:
        return self.entity_table.arrays["entities"]

    @property
    def series(self) -> Rows:
        return self.series_table.arrays["series"]

    @property
    def models(self) -> Rows:
        return self.series_table.arrays["series_models"]

    def forecasts_of(self, slots: Rows | int) -> Rows:
        """Blank for a series that has none."""
        forecasts: Rows = self.forecast_table.arrays["forecasts"][self.series["forecast"][slots]]
        return forecasts

    @property
    def is_full(self) -> bool:
        return len(self.series_table) >= self.settings.max_series

    @property
    def label_tags(self) -> frozenset[str]:
        return self._rules.label_tags

    def index_names(self) -> None:
        """Rebuild the look-ups from tables that were just loaded."""
        self.entity_rows = {name: row for row, name in enumerate(self.entity_table.names) if name is not None}
        self.members, self._kins = Members(self.series_table), [None] * len(self.entity_table.names)
        for slot, (name, row) in enumerate(zip(self.series_table.names, self.series["entity"].tolist(), strict=True)):
            if name is not None:
                self.members.add(row, name, slot)

    def find(self, entity: str, name: str) -> int:
        row = self.entity_rows.get(entity)
        return NOBODY if row is None else self.members.find(row, name)

    def find_unlabelled(self, shape: Shape) -> list[int]:
        """The rows of a shape's series, if all exist and none has or brings a label; else nothing."""
        members = self.members.get(self.entity_rows.get(shape.entity, NOBODY), {})
        slots = list(map(members.get, shape.names, repeat(NOBODY)))
        if shape.labels or NOBODY in slots or "{" in "".join(shape.names):
            return []
        return [] if any(map(self.series_table.label_texts.__getitem__, slots)) else slots

    def find_as_written(self, entity: str, wanted: str) -> int:
        """By a name that a user wrote, which may spell out labels. NOBODY unless it means just one series."""
        if (slot := self.find(entity, wanted)) != NOBODY or "{" not in wanted:
            return slot
        members, labels = self.members.get(self.entity_rows.get(entity, NOBODY), {}), self.series_table.labels
        family = (item for item in members.items() if item[0].startswith(metric_of(wanted)))
        found = [slot for name, slot in family if answers_to(wanted, name, labels(slot))]
        return found[0] if len(found) == 1 else NOBODY

    def is_rate(self, slot: int) -> bool:
        """Whether its values are a counter's growth per second."""
        return self.series["kind"].item(slot) in (counter.GUESSED_COUNTER, counter.COUNTER)

    def unit_of(self, slot: int, is_rate: bool | None = None) -> str:
        """Of its values, or else of its readings or its rates, as `quantities.written` takes it."""
        is_rate = self.is_rate(slot) if is_rate is None else is_rate
        return unit_of(self.series_table.name(slot), is_rate, DECLARABLE[self.series["declared_unit"].item(slot)])

    def declare_unit(self, slot: int, symbol: str) -> None:
        self.series["declared_unit"][slot] = DECLARABLE.index(symbol)

    def labels_of(self, entity: str) -> dict[str, str]:
        """What describes the entity: the labels that its series bring, and over those the ones that rules give."""
        labels = dict(self.given_labels(entity)) | self._rules.labels_for(entity)
        return {key: value for key, value in sorted(labels.items()) if value}

    def series_labels(self, entity: str, name: str) -> Labels:
        slot = self.find(entity, name)
        return () if slot == NOBODY else self.series_table.labels(slot)

    def kins(self) -> list[Kin]:
        """By entity row."""
        known, names = self._kins, self.entity_table.names
        if not all(known):
            for row in (row for row, kin in enumerate(known) if kin is None):
                known[row] = NO_KIN if names[row] is None else self._kin_of(self.entity_table.name(row))
        return cast(list[Kin], known)

    def _note_change(self, row: int) -> None:
        self.version += 1
        self._kins[row] = None

    def _kin_of(self, entity: str) -> Kin:
        return _shared(kin_of(entity, self.labels_of(entity), self._rules.group_for(entity)))

    def group_of(self, entity: str) -> str:
        """The name of its group, such as `web`; empty if nothing tells it."""
        return self._kin_of(entity).name

    def given_labels(self, entity: str) -> Labels:
        row = self.entity_rows.get(entity)
        return () if row is None else self.entity_table.labels(row)

    def label_keys(self, entity: str) -> frozenset[str]:
        given = self.given_labels(entity)
        return self.label_tags.union(dict(given)) if given else self.label_tags

    def describe(self, entity: str, labels: Iterable[tuple[str, str]], replace: bool = False) -> None:
        """Add to the entity's labels, as far as there is room. One that has had many values stays so."""
        known = dict(self.given_labels(entity))
        for key, value in labels:
            has_room = len(known) < MAX_LABELS and len(key) <= MAX_LABEL_LENGTH
            if (replace and known[key] != MANY) if key in known else has_room:
                known[key] = value[:MAX_LABEL_LENGTH]
        self.entity_table.set_labels(self.entity_rows[entity], tuple(known.items()))
        self._note_change(self.entity_rows[entity])

    def relabel(self, entity: str, slot: int, labels: Iterable[tuple[str, str]]) -> None:
        before = self.series_table.labels(slot)
        self.series_table.set_labels(slot, tuple(labels))
        self.describe(entity, sorted(set(self.series_table.labels(slot)).difference(before)), replace=True)
        self.rename(entity, {slot: self.series_table.name(slot)})

    def rename(self, entity: str, names: Mapping[int, str]) -> None:
        """Give some of an entity's series new names, after a change of their labels."""
        row, table = self.entity_rows[entity], self.series_table
        changed = {table.name(slot): name for slot, name in names.items() if name != table.name(slot)}
        for old in changed:
            self.members.remove(row, old)
        for slot, name in names.items():
            table.names[slot] = name = sys.intern(name)
            self.members.add(row, name, slot)
            self.contested.pop(slot, None)
            self._apply_rule(slot, name, self._rules.for_series(entity, name, table.labels(slot)))
        self._note_change(row)
        self.on_naming(entity, changed)

    def rule_for(self, entity: str, name: str) -> Rule:
        return self._rules.for_series(entity, name, self.series_labels(entity, name))

    def ignores(self, entity: str, name: str, labels: Labels) -> bool:
        return bool(self._rules.for_series(entity, name, labels).ignore)

    def admit(
        self, entity: str, name: str, format_says_counter: bool, format_says_gauge: bool = False, labels: Labels = ()
    ) -> int:
        """The series' row, made if need be: NOBODY past a limit, IGNORED if a rule says so."""
        rule = self._rules.for_series(entity, name, labels)
        if rule.ignore:
            return IGNORED
        slot = self.find(entity, name)
        if slot == NOBODY:
            siblings = self.members.get(self.entity_rows.get(entity, NOBODY), ())
            if self.is_full or len(siblings) >= self.settings.max_series_per_entity:
                return NOBODY
            slot = self._add_series(self._entity_row(entity), sys.intern(name))
            if labels:
                self.series_table.set_labels(slot, labels)
                self.describe(entity, labels)
            self._apply_rule(slot, name, rule)
        self._declare(slot, declared_kind(rule, name, format_says_counter, format_says_gauge))
        return slot

    def has_admitted(self, shape: Shape, slots: list[int]) -> bool:
        """Whether to `admit` these series of the shape again would surely change nothing."""
        if shape.units or any(fnmatchcase(shape.entity, rule.entity) for rule in self.settings.rule):
            return False
        names = tuple(map(self.series_table.names.__getitem__, slots))
        declared = _kinds_without_rules(names, shape.names, shape.counters, shape.gauges)
        kinds = zip(self.series["kind"][slots].tolist(), declared, strict=True)
        return all(kind == (counter.as_guess(kind) if wanted is None else wanted) for kind, wanted in kinds)

    def _entity_row(self, name: str) -> int:
        if name not in self.entity_rows:
            row = self.entity_rows[name] = self.entity_table.add(name)
            # Found now, since a comparison that had to find a whole fleet's would hold up ingest.
            self._kins[row : row + 1] = [self._kin_of(name)]
            self.retired.pop(name, None)
            entity = self.entities[row]
            entity["in_use"], entity["first"] = True, NOBODY
            self._rules.apply_to_entity(entity, name)
            for pause in self.pauses:
                self._pause(name, pause)
        return self.entity_rows[name]

    def note_retirement(self, entity: str, now: float) -> None:
        self.retired[entity] = now
        if len(self.retired) > _MOST_RETIRED:
            del self.retired[next(iter(self.retired))]

    def pause(self, pause: Pause) -> None:
        """It replaces an entity's earlier pause, so one of no length ends it."""
        self.pauses = [*(other for other in self.pauses[-_MOST_PAUSES:] if other.entities != pause.entities), pause]
        for name in self.entity_rows:
            self._pause(name, pause)

    def _pause(self, name: str, pause: Pause) -> None:
        if fnmatchcase(name, pause.entities):
            entity = self.entities[self.entity_rows[name]]
            entity["paused_from"], entity["paused_until"] = pause.start, pause.end

    def _add_series(self, row: int, name: str) -> int:
        slot = self.series_table.add(name)
        self.members.add(row, name, slot)
        series = self.series[slot]
        series["in_use"], series["entity"] = True, row
        self.version += 1
        if len(self.members[row]) == 1:
            self.entities["worst"][row] = slot
        return slot

    def _apply_rule(self, slot: int, name: str, rule: Rule) -> None:
        series = self.series[slot]
        series["hint"], series["harm"] = counter.hint_of(name), harm.harm_of(name)
        series["is_share"], series["peer_side"] = harm.is_share(name), peers.side_of(name)
        self._rules.apply_to_series(series, name, rule)
        if not (math.isnan(series["limit"]) or series["forecast"]):
            series["forecast"] = self.forecast_table.add("")

    def _declare(self, slot: int, kind: int | None) -> None:
        before = self.series["kind"].item(slot)
        if kind is None:
            was_wrong = before == counter.COUNTER and self._seems_a_gauge(slot)
            kind = counter.GUESSED_GAUGE if was_wrong else counter.as_guess(before)
        if kind == before:
            return
        series = self.series[slot]
        series["kind"] = kind
        if counter.as_guess(kind) != counter.as_guess(before):
            self.series_table.clear([slot], [*LEARNED, "histories"])

    def _seems_a_gauge(self, slot: int) -> bool:
        """Of a series that was declared a counter. A reading that fell gave no rate, so the models never saw it."""
        series, rates = self.series[slot], self.models[slot]["residuals"]["samples"]
        return bool(series["hint"] == counter.MEASURES or rates + _RESETS < _RATES_OF_A_COUNTER * series["samples"])

    def configure(self, settings: DetectionSettings) -> list[int]:
        """Apply new rules, and keep what was learned. Returns the series that they now ignore."""
        self.settings, self._rules = settings, Rules(settings)
        ignored = []
        for entity, row in self.entity_rows.items():
            self._rules.apply_to_entity(self.entities[row], entity)
            self._note_change(row)
            for name, slot in self.members[row].items():
                rule = self._rules.for_series(entity, name, self.series_table.labels(slot))
                self._apply_rule(slot, name, rule)
                if rule.ignore:
                    ignored.append(slot)
        return ignored

    def remove_series(self, row: int, slots: Iterable[int]) -> None:
        """Remove some of an entity's series, and the entity with the last of them."""
        leaving, entity = set(slots), self.entities[row]
        chain = [slot for slot in self._chain(row) if slot not in leaving]
        for slot in leaving:
            self.members.remove(row, self.series_table.name(slot))
            self.contested.pop(slot, None)
        if forecasts := [row for row in self.series["forecast"][sorted(leaving)].tolist() if row]:
            self.forecast_table.remove(forecasts)
        self.series_table.remove(sorted(leaving))
        self._note_change(row)
        if row not in self.members:
            del self.entity_rows[self.entity_table.name(row)]
            self.entity_table.remove([row])
            return
        siblings = self.models["sibling"]["slot"]  # a new series may get the row of one that has left
        siblings[[slot for slot in chain if siblings[slot] - 1 in leaving]] = 0
        links = np.array([*chain, NOBODY])
        self.series["next"][links[:-1]] = links[1:]
        entity["first"], entity["last"], entity["series"] = links[0], chain[-1] if chain else NOBODY, len(chain)
        entity["judged_series"], entity["urgent_series"] = (
            self.series[field][chain].sum() for field in ("judged", "urgent")
        )
        entity["worst"] = chain[0] if chain else next(iter(self.members[row].values()))

    def _chain(self, row: int) -> Iterable[int]:
        following, slot = self.series["next"], int(self.entities["first"][row])
        while slot != NOBODY:
            yield slot
            slot = int(following[slot])
