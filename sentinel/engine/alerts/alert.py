"""An alert as people and programs see it."""

import datetime
import hashlib
from typing import Any, Literal, get_args

import msgspec

from sentinel.common.annotations import Annotation
from sentinel.common.findings import Finding
from sentinel.common.quantities import duration, told_apart, unit_of, written
from sentinel.common.text import printable

Kind = Literal["anomaly", "silence", "exhaustion", "model", "peer", "fleet", "broker"]
Severity = Literal["warning", "critical"]  # only the second pages
Feedback = Literal["normal", "real"]
Figure = Literal["worst", "latest", "first"]

_FIGURES = {"worst": " at worst", "latest": " at last check", "first": " when noticed", None: ""}

FLEET = "(fleet)"  # the entity of an alert about many
ITSELF = "(sentinel)"  # the entity of an alert about the daemon


class Blamed(msgspec.Struct, frozen=True):
    series: str
    observed: float
    expected: float
    low: float
    high: float
    is_rate: bool = False  # per second, of a counter
    seconds_left: float | None = None  # until it reaches its limit, which is `expected`
    finding: Finding = "deviation"
    sibling: str | None = None  # from which `expected` follows
    per_day: float | None = None  # of a drift
    seconds: float | None = None  # for which it has been frozen or absent
    group: str | None = None  # of the peers from which `expected` follows, and how many they are
    peers: int | None = None
    unit: str = ""  # as `quantities` spells it; unless it is given, the name tells
    figure: Figure | None = None  # which of its values `observed` is
    onset: float | None = None  # when it left its band, by the alert's clock
    urgent: bool = False  # it has asked for a page

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "unit", self.unit or unit_of(self.series, self.is_rate))

    @property
    def miss(self) -> float:
        return self.observed - self.expected

    @property
    def is_in_band(self) -> bool:
        """Then no single value is wrong, and none is worth telling."""
        return self.finding == "deviation" and self.seconds_left is None and self.low <= self.observed <= self.high

    def __str__(self) -> str:
        name, unit = printable(self.series), self.unit
        observed, expected, low, high = told_apart((self.observed, self.expected, self.low, self.high), unit)
        is_past = self.figure == "first" or (self.figure == "worst" and self.seconds_left is not None)
        fact = f"{name} {'was' if is_past else 'is'} {observed}{_FIGURES[self.figure]}"
        usual = f"{expected} ({low} to {high})"
        if self.seconds_left is not None:
            reaches = "would have reached" if is_past else "reaches"
            return f"{fact} and {reaches} {expected} in {duration(self.seconds_left)}"
        if self.is_in_band:
            return f"{name} has stayed {'above' if self.miss > 0 else 'below'} its forecast for longer than usual"
        match self.finding:
            case "frozen":
                return f"{name} has been stuck at {observed} for {duration(self.seconds or 0)}"
            case "absent":
                return f"{name} has not reported for {duration(self.seconds or 0)}, though other series have"
            case "drift":
                return f"{fact} and drifts by {_signed(self.per_day or 0, unit)} a day"
            case "leap":
                leapt = "jumped" if self.miss > 0 else "dropped"
                return f"{name} {leapt} from {expected} to {observed}{_FIGURES[self.figure]}"
            case "sibling":
                return f"{fact}, out of step with {printable(self.sibling or '')}, by which it would be {usual}"
            case "peer":
                others = " ".join(filter(None, (str(self.peers), printable(self.group or ""), "peers")))
                return f"{fact}, while its {others} {'were' if is_past else 'are'} at {usual}"
            case "mode":
                return f"{fact}, though the nearest of its usual modes has {usual}"
            case _:
                return f"{fact}, expected {usual}"


class Step(msgspec.Struct, frozen=True):
    """One trouble in an incident: a metric that moved one way in a group, or the group's silence."""

    onset: float  # the earliest, by Sentinel's clock
    kind: Kind
    group: str
    entity: str  # where it is worst, of which the next two tell
    summary: str
    blamed: Blamed | None
    count: int = 1  # of the entities
    group_size: int | None = None
    urgent: bool = False  # it has asked for a page
    runbook: str | None = None


class Route(msgspec.Struct, frozen=True):
    """The labels under which one owner's receivers know an alert."""

    entity: str
    kind: Kind
    labels: dict[str, str]
    update: int = 0  # how many routes that owner had before it; each one more brings news
    told: tuple[str, ...] = ()  # the names of the faults that the page had told of by then


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """One state of an alert. Each change makes a new one with the same `id`."""

    id: str
    entity: str
    kind: Kind
    severity: Severity = "warning"
    active: bool = True
    start: float
    end: float | None = None
    score: float | None = None  # at its worst
    blame: tuple[Blamed, ...] = ()  # worst first
    summary: str = ""
    incident: str | None = None  # the id of the fleet alert that pages in its place
    feedback: Feedback | None = None
    cause: str | None = None  # as a person named it
    likely_cause: str | None = None  # without one, that of the alerts which it is like
    accepted: bool = False  # it closed without recovering: what it saw is taken for normal now
    paged_at: float | None = None  # when it first became critical
    part_of: str | None = None  # the id of the fleet alert that it joined, even if it has outlasted that
    size: int | None = None  # of a fleet alert: how many alerts have joined it
    clock_lag: float = 0.0  # seconds by which its entity's clock, and so each of its times, is behind Sentinel's
    historical: bool = False  # it was found in history that arrived over a day late, so nobody is notified
    labels: dict[str, str] = {}  # of its entity, when it opened; of a fleet alert, those that its members share
    event: Annotation | None = None  # the latest deploy or the like that it follows
    title: str = ""  # empty if version 0.1 stored it
    runbook: str | None = None
    timeline: tuple[Step, ...] = ()  # of a fleet alert, earliest first
    routes: tuple[Route, ...] = ()  # of a fleet alert, one for each owner of its members; and of a page with news
    runs_out: Blamed | None = None  # of an anomaly that pages for its series' exhaustion too
    silent_since: float | None = None  # of one that pages for its entity's silence too; by Sentinel's clock
    group: str | None = None  # of a fleet alert whose wave struck one group alone; others do not join that wave
    grew_from: str | None = None  # of a fleet alert: the id of the alert whose page it goes on with
    grew_into: str | None = None  # the id of the fleet alert that goes on with its page

    @property
    def onset(self) -> float:
        """Its start by Sentinel's clock, which is the same for all entities."""
        return self.start + self.clock_lag

    @property
    def began(self) -> float:
        """When the trouble did that asks for a page, by Sentinel's clock. A warning may have been open long before."""
        onsets = (one.onset for one in self.blame if one.urgent and one.onset is not None)
        return min(onsets, default=self.start) + self.clock_lag

    @property
    def headline(self) -> str:
        return (
            self.title
            or f"{self.kind.title()} on {'many entities' if self.entity == FLEET else printable(self.entity)}"
        )

    @property
    def story(self) -> str:
        """The summary, with what is known of the cause."""
        summary = with_deadline(self.summary, self.runs_out)
        return with_cause(with_event(summary, self.event), self.cause, self.likely_cause)


class Event(msgspec.Struct, frozen=True):
    change: Literal["opened", "escalated", "grown", "updated", "closed"]
    alert: Alert

    def __str__(self) -> str:
        alert = self.alert
        subject = "incident" if alert.kind == "fleet" else f"{alert.kind} on {printable(alert.entity)}"
        head = f"{alert.severity} {subject} {self.change}"
        when = f"since {moment(alert.start)}"
        if alert.end is not None:
            when = f"{moment(alert.start)} for {duration(alert.end - alert.start)}"
        paged = "" if alert.paged_at is None else f", paged at {moment(alert.paged_at)}"
        return f"{head}, {when}{paged}: {with_title(alert.story, alert.kind, alert.title)}"


def fingerprint(entity: str, kind: Kind, start: float) -> str:
    """An alert's id: the same wherever and whenever the same samples are run again."""
    return hashlib.blake2b(f"{kind} {float(start)!r} {entity}".encode(), digest_size=8).hexdigest()


def is_incident_of(incident: Alert, kind: Kind) -> bool:
    return incident.id == fingerprint(FLEET, kind, incident.start)


def kind_of(incident: Alert) -> Kind:
    """That of the alerts which opened together."""
    kinds: tuple[Kind, ...] = get_args(Kind)
    return next(kind for kind in kinds if is_incident_of(incident, kind))


def story_of(listed: dict[str, Any]) -> str:
    """Of an alert as the API gives it."""
    event = msgspec.convert(listed.get("event"), Annotation | None)
    summary = with_deadline(listed["summary"], msgspec.convert(listed.get("runs_out"), Blamed | None))
    story = with_cause(with_event(summary, event), listed["cause"], listed["likely_cause"])
    return with_title(story, listed["kind"], listed.get("title", ""))


def with_title(story: str, kind: Kind, title: str) -> str:
    """For a line that has no title of its own. Only an incident's says more than the summary does."""
    return f"{title}. {story}" if kind == "fleet" and title else story


def with_deadline(summary: str, runs_out: Blamed | None) -> str:
    return f"{summary}; {runs_out}" if runs_out else summary


def with_event(summary: str, event: Annotation | None) -> str:
    return f"{summary} (after {event.title} at {moment(event.time)})" if event else summary


def with_cause(summary: str, cause: str | None, likely_cause: str | None) -> str:
    if cause:
        return f"{summary} (cause: {cause})"
    return f"{summary} (likely cause: {likely_cause})" if likely_cause else summary


def moment(time: float) -> str:
    try:
        return f"{datetime.datetime.fromtimestamp(time, datetime.UTC):%Y-%m-%d %H:%M:%S}Z"
    except (OverflowError, ValueError, OSError):
        return f"{time:g}"


def _signed(change: float, unit: str) -> str:
    return "+" * (change > 0) + written(change, unit, 3)
