"""Gives a reading its entity and series names, once for each layout that a topic brings."""

import struct
from collections.abc import Callable, Hashable
from itertools import compress

import msgspec

from sentinel.common.samples import Renaming, Shape
from sentinel.common.series_names import tag_suffix
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.left_out import LeftOut, SeriesPatterns
from sentinel.ingest.decode.topic_rules import TopicRule, fill
from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats.identifiers import Role
from sentinel.ingest.formats.limits import MAX_NAME_LENGTH, MAX_READING_FIELDS, check_count, check_name_length
from sentinel.ingest.formats.names import Tags, series_name, valid_name, without_entity
from sentinel.ingest.formats.reading import Format, Former, Keys, Subject
from sentinel.ingest.settings import IngestSettings

# Room for the layouts of about 100,000 topics. Beyond that, messages are named again, which only costs time.
_CACHE_BYTES = 48 << 20
_LAYOUT_BYTES = 300
_NAME_BYTES = 130  # the objects of a key and a name, beside their text
_NO_NAMES = frozenset[str]()  # shared, since even an empty set takes 200 bytes


class Columns(msgspec.Struct, frozen=True, gc=False):
    """What becomes of each key. Entities that send the same keys share one."""

    keys: Keys
    names: tuple[str, ...]
    counters: frozenset[str]
    gauges: frozenset[str]
    pack: Callable[..., bytes]  # takes a value for each key, and gives a double for each name
    ignored: dict[str, str]  # each name that is left out, and why
    outcomes: tuple[str, ...]  # for each key, its name whether it is left out or not
    doubtful: Keys  # the keys that are clocks where their values look it
    too_long: bool  # some key was left out for that
    is_sound: bool  # there are names, and none was too long


class Layout(msgspec.Struct, frozen=True, gc=False):
    shape: Shape
    columns: Columns


class Layouts:
    def __init__(self, settings: IngestSettings, on_renaming: Callable[[Renaming], None] | None = None) -> None:
        # Holds a Layout under (topic, format, head, keys), and beside those the Columns that they share.
        self.cache = BoundedCache(_CACHE_BYTES)
        self._on_renaming = on_renaming
        self._left_out = LeftOut(settings)
        self._rule_counters = {rule: SeriesPatterns(rule.counters) for rule in settings.rules}

    def add(self, topic: str, route: Route, kind: Format, head: Hashable, keys: Keys, clocks: Keys = ()) -> Layout:
        """Work out a layout that is not in the cache, without the keys that hold `clocks`. Raises RejectedError."""
        check_count(len(keys), MAX_READING_FIELDS, "fields in a reading")
        subject = kind.identify(topic, head, keys)
        subject.unwanted += tuple((key, Role.CLOCK) for key in clocks)
        if route.rule:
            _apply_rule(route.rule, route, subject, kind, topic.split("/"))
        entity = valid_name(subject.entity or topic)
        check_name_length(len(entity))
        columns = self._columns(subject, keys, route.rule)
        labels = tuple(sorted({valid_name(key): valid_name(value) for key, value in subject.labels if value}.items()))
        shape = Shape(entity, columns.names, columns.counters, columns.gauges, labels, subject.has_device_clock)
        if subject.unit:
            shape = msgspec.structs.replace(shape, units=tuple((name, subject.unit) for name in shape.names))
        layout = Layout(shape, columns)
        if self._on_renaming and (renaming := _renaming(subject.former, entity, columns)):
            self._on_renaming(renaming)
        size = _LAYOUT_BYTES + len(topic) + len(entity) + len(repr((head, labels)))
        self.cache.put((topic, kind, head, columns.keys, *clocks), layout, size)
        return layout

    def _columns(self, subject: Subject, keys: Keys, rule: TopicRule | None) -> Columns:
        tags = without_entity(subject.tags, subject.entity)
        key = (subject.measurement, tags, subject.fields, subject.types, keys, rule, subject.unwanted)
        columns: Columns | None = self.cache.entries.get(key)
        if columns is None:
            columns = self._name(subject, tags, keys, rule)
            text = sum(map(len, keys + columns.outcomes)) + len(repr(key[:2]))
            self.cache.put(key, columns, 3 * _LAYOUT_BYTES + _NAME_BYTES * len(keys) + text)
        return columns

    def _name(self, subject: Subject, tags: Tags, keys: Keys, rule: TopicRule | None) -> Columns:
        suffix = tag_suffix(tags)
        check_name_length(len(subject.measurement) + len(suffix))
        names: dict[str, None] = {}
        counters, gauges, kept, outcomes, doubtful = [], [], [], [], []
        ignored, unwanted, too_long = {}, dict(subject.unwanted), False
        spelt = [series_name(subject.measurement, field[: MAX_NAME_LENGTH + 1], suffix) for field in subject.fields]
        beside = set(spelt)
        for key, field, name in zip(keys, subject.fields, spelt, strict=True):
            while name in names:  # the empty key is spelled "", and so is the key that is two quotes
                name += "'"
            count = len(names)
            if len(name) > MAX_NAME_LENGTH:
                too_long = True
            elif reason := self._left_out.why(name, rule, beside, unwanted.get(key, "")):
                ignored[name] = reason
            else:
                names[name] = None
                declared = subject.types.of_field(field)
                if declared.counters or (rule and name in self._rule_counters[rule]):
                    counters.append(name)
                elif declared.gauges:
                    gauges.append(name)
                if not declared.counters and self._left_out.depends_on_value(name, rule):
                    doubtful.append(key)
            kept.append(len(names) > count)
            outcomes.append(name)
        is_sound = bool(names) and not too_long
        types = frozenset(counters) or _NO_NAMES, frozenset(gauges) or _NO_NAMES
        return Columns(
            keys, tuple(names), *types, _packer(kept), ignored, tuple(outcomes), tuple(doubtful), too_long, is_sound
        )


def _renaming(former: Former | None, entity: str, columns: Columns) -> Renaming | None:
    before, old = entity, columns.outcomes
    if former:
        before = valid_name(former.entity)
        old = tuple(series_name(former.measurement, field[:MAX_NAME_LENGTH]) for field in former.fields)
    names = {
        was: "" if name in columns.ignored else name
        for was, name in zip(old, columns.outcomes, strict=False)
        if (before, was) != (entity, name) or name in columns.ignored
    }
    arrays = former.arrays if former else ()
    return Renaming(before, entity, names, arrays) if names or arrays or before != entity else None


def _packer(kept: list[bool]) -> Callable[..., bytes]:
    pack = struct.Struct(f"{sum(kept)}d").pack
    return pack if all(kept) else lambda *values: pack(*compress(values, kept))


def _apply_rule(rule: TopicRule, route: Route, subject: Subject, kind: Format, levels: list[str]) -> None:
    is_bare = kind.name == "bare"
    if rule.entity or rule.series:
        subject.former = None
    tags = dict(subject.tags)
    subject.tags = tuple(tag for tag in subject.tags if tag[0] not in route.name_fields)
    if rule.entity:
        subject.entity = fill(rule.entity, levels, tags)
    if rule.series:
        path = fill(rule.series, levels, tags)
    elif rule.entity and (is_bare or kind.name == "json") and (spare := rule.spare_levels(levels, is_bare)):
        path = "/".join(spare)
    else:
        return
    if is_bare or subject.fields == ("value",):
        subject.types = subject.types.of_field(subject.fields[0])
        subject.measurement, subject.fields = "", (path,)
    else:
        subject.measurement = path
