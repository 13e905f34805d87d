"""An alert as people and programs see it."""

import datetime
import hashlib
from typing import Any, Literal

import msgspec

from sentinel.common.annotations import Annotation
from sentinel.common.findings import Finding
from sentinel.common.text import printable
from sentinel.common.units import DAY, HOUR, MINUTE

Kind = Literal["anomaly", "silence", "exhaustion", "model", "peer", "fleet", "broker"]
Severity = Literal["warning", "critical"]  # only the second pages
Feedback = Literal["normal", "real"]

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

    def __str__(self) -> str:
        name, unit = printable(self.series), "/s" if self.is_rate else ""
        if self.seconds_left is not None:
            return f"{name} is {self.observed:.4g} and reaches {self.expected:g} in {duration(self.seconds_left)}"
        observed, expected, low, high = _distinct(self.observed, self.expected, self.low, self.high)
        usual = f"{name} is {observed}{unit}, expected {expected}{unit} ({low} to {high})"
        match self.finding:
            case "frozen":
                return f"{name} has been stuck at {observed}{unit} for {duration(self.seconds or 0)}"
            case "absent":
                return f"{name} has not reported for {duration(self.seconds or 0)}, though other series have"
            case "drift":
                return f"{name} is {observed}{unit} and drifts by {self.per_day or 0:+.3g} a day"
            case "leap":
                return f"{usual} from its last few values"
            case "sibling":
                return f"{usual} from {printable(self.sibling or '')}"
            case "peer":
                others = " ".join(filter(None, (str(self.peers), printable(self.group or ""), "peers")))
                return f"{name} is {observed}{unit}, while its {others} are at {expected}{unit} ({low} to {high})"
            case "mode":
                return f"{usual} from the nearest of its usual modes"
            case _:
                return usual + " but off for longer than usual" * (self.low <= self.observed <= self.high)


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
    labels: dict[str, str] = {}  # of its entity, when it opened
    event: Annotation | None = None  # the latest deploy or the like that it follows

    @property
    def onset(self) -> float:
        """Its start by Sentinel's clock, which is the same for all entities."""
        return self.start + self.clock_lag

    @property
    def story(self) -> str:
        """The summary, with what is known of the cause."""
        return with_cause(with_event(self.summary, self.event), self.cause, self.likely_cause)


class Event(msgspec.Struct, frozen=True):
    change: Literal["opened", "escalated", "updated", "closed"]
    alert: Alert

    def __str__(self) -> str:
        alert = self.alert
        head = f"{alert.severity} {alert.kind} on {printable(alert.entity)} {self.change}"
        if alert.end is None:
            return f"{head}, since {moment(alert.start)}: {alert.story}"
        return f"{head}, {moment(alert.start)} for {duration(alert.end - alert.start)}: {alert.story}"


def fingerprint(entity: str, kind: Kind, start: float) -> str:
    """An alert's id: the same wherever and whenever the same samples are run again."""
    return hashlib.blake2b(f"{kind} {float(start)!r} {entity}".encode(), digest_size=8).hexdigest()


def story_of(listed: dict[str, Any]) -> str:
    """Of an alert as the API gives it."""
    event = msgspec.convert(listed.get("event"), Annotation | None)
    return with_cause(with_event(listed["summary"], event), listed["cause"], listed["likely_cause"])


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


def duration(seconds: float) -> str:
    for size, unit in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def _distinct(*numbers: float) -> list[str]:
    """With as few digits as tell the numbers apart."""
    for digits in range(4, 17):
        texts = [f"{number:.{digits}g}" for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts
