"""The phrases of which titles are made, for someone who has just woken up."""

import datetime
import re
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sentinel.common.quantities import duration, in_words, number, written
from sentinel.common.text import printable
from sentinel.engine.alerts.alert import ITSELF, Alert, Blamed, Kind

_SLOWNESS = re.compile(r"\b(?:latency|a?wait|duration|delay|response time)\b", re.IGNORECASE)
_PLURAL = re.compile(r"(?:[^sup]s|[aeiou]ps)$")
_THING = re.compile(
    r"(?:host|server|node|machine|instance|vm|pod|worker|device|sensor|meter|pump|gateway|router|site)$"
)


class Trouble(NamedTuple):
    """What is wrong with one entity or many: the alerts' kind, and the series that is most to blame, if any."""

    kind: Kind
    blamed: Blamed | None

    def on(self, place: str, are_many: bool = False) -> str:
        """`Latency is 10 times normal on web1`"""
        if self.kind == "silence":
            return f"No data from {place}"
        if self.kind == "model" or not self.blamed:
            return f"A taught model alerts on {place}" if self.kind == "model" else f"Unusual values on {place}"
        name = printable(in_words(self.blamed.series))
        verb = "are" if _PLURAL.search(name.partition(" (")[0]) else "is"
        return f"{name[:1].upper()}{name[1:]} {verb} {_state(self.blamed, are_many)} on {place}"

    def of(self, place: str) -> str:
        """`db1's disk slowed`"""
        if self.kind == "silence":
            return f"{place} fell silent"
        if self.kind == "model" or not self.blamed:
            return f"{place} went wrong"
        name, move = printable(in_words(self.blamed.series)), _move(self.blamed)
        if move == "rose" and _SLOWNESS.search(name):
            name, move = " ".join(_SLOWNESS.sub("", name).split()), "slowed"
        owner = place + ("'" if place.endswith("s") else "'s")
        return f"{owner} {name} {move}" if name else f"{place} {move}"


def title_of(alert: Alert, zone: ZoneInfo) -> str:
    """Of an alert on one entity."""
    if alert.entity == ITSELF:
        return (
            "Sentinel has lost its broker" if alert.kind == "broker" else "Some of what Sentinel knows never reported"
        )
    blamed = alert.blame[0] if alert.blame else None
    text = Trouble(alert.kind, blamed).on(printable(alert.entity))
    began = alert.start if blamed is None or blamed.onset is None else blamed.onset
    text += "" if alert.kind == "exhaustion" else f" since {clock(began + alert.clock_lag, zone)}"
    if filling := alert.runs_out:
        subject = "" if blamed and blamed.series == filling.series else f" {printable(in_words(filling.series))}"
        text += f", and{subject} is {_state(filling, False)}"
    return text if alert.silent_since is None else f"{text}; no data since {clock(alert.silent_since, zone)}"


def members_called(group: str) -> str:
    """`web hosts`, but `sensors`."""
    return printable(group) + ("s" if _THING.search(group) else " hosts")


def clock(time: float, zone: ZoneInfo) -> str:
    try:
        return f"{datetime.datetime.fromtimestamp(time, zone):%H:%M %Z}"
    except (OverflowError, ValueError, OSError):
        return number(time)


def _state(blamed: Blamed, is_worst_of_many: bool) -> str:
    if blamed.seconds_left is not None:
        return "close to running out" if blamed.figure == "worst" else f"running out in {duration(blamed.seconds_left)}"
    if blamed.is_in_band:
        return f"staying {'above' if blamed.miss > 0 else 'below'} its forecast"
    if state := {"frozen": "stuck", "absent": "missing", "drift": "drifting"}.get(blamed.finding):
        return state
    if blamed.finding == "leap":
        return "jumping"
    if blamed.finding in ("sibling", "mode"):
        return "out of step"
    usual = "normal" if blamed.finding == "deviation" else "its peers'"
    # A multiple of next to nothing, or of a temperature, says nothing.
    has_scale = blamed.low > 0 and blamed.observed > 0 and blamed.unit != "celsius"
    ratio, up_to = blamed.observed / blamed.expected if has_scale else 0.0, "up to " * is_worst_of_many
    if 2 <= ratio < 1e6:
        return f"{up_to}{number(ratio, 2)} times {usual}"
    if 0.01 <= ratio < 2 and abs(ratio - 1) >= 0.01:
        return f"{up_to}{abs(ratio - 1):.0%} {'above' if ratio > 1 else 'below'} {usual}"
    return f"{'up' if blamed.miss > 0 else 'down'} to {written(blamed.observed, blamed.unit, 3)}"


def _move(blamed: Blamed) -> str:
    if blamed.seconds_left is not None:
        return "began to run out"
    moves = {"frozen": "froze", "absent": "stopped", "drift": "drifted"}
    return moves.get(blamed.finding) or ("rose" if blamed.miss > 0 else "fell")
