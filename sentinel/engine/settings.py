"""Settings of the engine: sensitivity, limits, rules by name, and maintenance windows."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta

from sentinel.common.series_names import LABEL_TAGS
from sentinel.common.settings_section import Section
from sentinel.engine.rules.formula import parse_formula
from sentinel.engine.rules.holiday_dates import dates_of

Epsilon = Annotated[float, Meta(gt=0, lt=1)]
Amount = Annotated[float, Meta(ge=0, le=1e30)]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

MAX_LABELS, MAX_LABEL_LENGTH = 64, 256  # of an entity; of a key or a value
LabelText = Annotated[str, Meta(max_length=MAX_LABEL_LENGTH)]

MAX_WINDOWS = 64  # an entity marks its windows in the bits of one integer


class Rule(Section, frozen=True):
    """Applies to the series that match both shell-style patterns. Where rules disagree, the later one wins."""

    entity: str = "*"
    series: str = "*"
    ignore: bool | None = None
    kind: Literal["gauge", "counter"] | None = None
    direction: Literal["up", "down", "both"] | None = None
    min_deviation: Amount | None = None  # in the series' own unit
    min_relative_deviation: Amount | None = None  # as a share of the expected value
    min_duration_seconds: Amount | None = None
    epsilon: Epsilon | None = None
    limit: float | Literal[False] | None = None  # the value at which it is full; 0 for what runs out
    ephemeral: bool | None = None  # the entity may vanish: retire it instead of alerting on its silence
    group: LabelText | None = None  # of peers, in place of the one that is found; empty for none
    labels: Annotated[dict[LabelText, LabelText], Meta(max_length=MAX_LABELS)] | None = None  # of the entity
    runbook: Annotated[str, Meta(pattern=r"^https?://[!-~]+\Z", max_length=2000)] | None = None  # for its alerts


class Derived(Section, frozen=True):
    """A series computed from others of its entity."""

    name: Annotated[str, Meta(min_length=1)]
    formula: Annotated[str, Meta(max_length=500)]
    entity: str = "*"

    def __post_init__(self) -> None:
        parse_formula(self.formula)


class Maintenance(Section, frozen=True):
    """Once, between two dates and times; or between two times of day, daily or on the given days."""

    start: str
    end: str
    days: tuple[Weekday, ...] = ()
    entity: str = "*"

    def __post_init__(self) -> None:
        start, end = self.bounds
        if type(start) is not type(end):
            raise ValueError("start and end must both be times of day, or both have a date")
        if isinstance(start, datetime.datetime) and isinstance(end, datetime.datetime):
            if self.days:
                raise ValueError("days goes with times of day, not with dates")
            if end.timestamp() <= start.timestamp():
                raise ValueError("end must come after start")

    @property
    def bounds(self) -> tuple[datetime.datetime | datetime.time, datetime.datetime | datetime.time]:
        return _moment(self.start), _moment(self.end)


def _moment(text: str) -> datetime.datetime | datetime.time:
    try:
        return datetime.time.fromisoformat(text) if text[2:3] == ":" else datetime.datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f'{text!r} is neither a time such as "02:00" nor one such as "2027-03-14 02:00"') from None


class DetectionSettings(Section, frozen=True):
    epsilon: Epsilon = 1e-6
    exhaustion_horizon_seconds: Amount = 24 * 3600
    expire_after_seconds: Annotated[float, Meta(gt=0)] = 8 * 24 * 3600  # outlasts a week's holiday
    max_series: Annotated[int, Meta(gt=0, lt=2**31)] = 1_200_000
    max_series_per_entity: Annotated[int, Meta(gt=0)] = 10_000
    label_tags: tuple[str, ...] = LABEL_TAGS  # the tags that describe an entity
    also_label_tags: tuple[str, ...] = ()  # adds to that list without repeating it
    route_labels: tuple[str, ...] = ("team", "owner")  # an incident pages once for each value of these
    rule: tuple[Rule, ...] = ()
    derived: tuple[Derived, ...] = ()
    maintenance: Annotated[tuple[Maintenance, ...], Meta(max_length=MAX_WINDOWS)] = ()
    holidays: tuple[str, ...] = ()  # dates and countries

    def __post_init__(self) -> None:
        for entry in self.holidays:
            dates_of(entry)

    @property
    def all_label_tags(self) -> frozenset[str]:
        return frozenset(self.label_tags + self.also_label_tags)
