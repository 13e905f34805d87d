"""An incident's account of itself: what moved first and what followed, and who must hear of it."""

import math
from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import replace

from sentinel.common.series_names import metric_of
from sentinel.common.text import printable
from sentinel.common.units import MINUTE
from sentinel.engine.alerts.alert import FLEET, Alert, Kind, Route, Step
from sentinel.engine.alerts.directory import Directory
from sentinel.engine.alerts.wording import Trouble, clock, members_called

MOST_STEPS = 50  # and as many again that ask for a page
MOST_ROUTES = 100
_MANY = 3  # entities with the same trouble are no chance
_HEAD_START = MINUTE - 1  # less may be no more than the order in which hosts report
_TOGETHER = 5 * MINUTE
_IN_SUMMARY = 5


class Audience(msgspec.Struct, frozen=True):
    """The members that have the same owner."""

    labels: dict[str, str]  # that they share
    is_paged: bool  # one of them has asked for a page


class Account(msgspec.Struct):
    """It is small however large the incident, and those of several partitions add up."""

    steps: dict[str, Step] = {}
    audiences: dict[str, Audience] = {}

    def add(self, other: "Account") -> None:
        for key, step in other.steps.items():
            ours = self.steps.get(key)
            self.steps[key] = _joined(ours, step, ours.count + step.count) if ours else step
        for key, audience in other.audiences.items():
            self._widen(key, audience)

    def note_owner(self, member: Alert, asks: bool, directory: Directory) -> None:
        key = _owner(member.labels, directory)
        if key in self.audiences or len(self.audiences) < MOST_ROUTES:
            self._widen(key, Audience(member.labels, asks))
        else:
            self._widen(_owner({}, directory), Audience({}, asks))

    def note_steps(
        self, onsets: dict[str, dict[str, float]], member: Alert, is_urgent: bool, leads: bool, directory: Directory
    ) -> None:
        """`onsets` are by step and entity, so that a member may be noted again and again."""
        group, names_its_cause = directory.group_of(member.entity), any(one.urgent for one in member.blame)
        for blamed in member.blame or (None,):
            urgent = is_urgent and (blamed is None or blamed.urgent or not names_its_cause)
            onset = member.onset if blamed is None or blamed.onset is None else blamed.onset + member.clock_lag
            text = member.summary if blamed is None or member.kind == "model" else str(blamed)
            step = Step(onset, member.kind, group, member.entity, text, blamed, urgent=urgent, runbook=member.runbook)
            has_room = len(self.steps) < MOST_STEPS * (1 + urgent)
            if (key := f"{group}\n{_trouble(step)}\n{leads}") not in self.steps and not has_room:
                key, step = f"\n{_trouble(step)}\n{leads}", replace(step, group="")
                if key not in self.steps and len(self.steps) >= 3 * MOST_STEPS:
                    continue
            of_step, known = onsets.setdefault(key, {}), self.steps.get(key, step)
            before, of_step[member.entity] = of_step.get(member.entity, onset), onset
            if known.onset == before < onset:  # what had seemed the beginning was a spike that passed
                known = replace(known, onset=min(of_step.values()))
            self.steps[key] = _joined(step, known, len(of_step))

    def route_from(self, origin: Alert, directory: Directory) -> Route:
        """Of the member whose page the incident goes on with."""
        audience = self.audiences.get(_owner(origin.labels, directory))
        return Route(origin.entity, origin.kind, origin.labels, audience.labels if audience else None)

    def _widen(self, key: str, audience: Audience) -> None:
        ours = self.audiences.get(key, audience)
        self.audiences[key] = Audience(_shared([ours.labels, audience.labels]), ours.is_paged or audience.is_paged)


def describe(incident: Alert, account: Account, size: int, lingers: bool, directory: Directory) -> dict[str, Any]:
    """The fields of the incident's alert that follow from its account. It `lingers` for its first movers alone."""
    if not account.steps:  # version 0.1 stored it
        return {"size": size}
    sizes, spread, urgent = directory.group_sizes(), Counter[str](), set[str]()
    asking = {step.entity for step in account.steps.values() if step.urgent}
    earliest = min((step.onset for step in account.steps.values() if step.urgent), default=-math.inf)
    # What began earlier on a host or two, and has come to nothing, was chance.
    troubles = [
        (_trouble(step), step)
        for _, step in sorted(account.steps.items())
        if step.urgent or step.count >= _MANY or step.onset > earliest - _HEAD_START
    ]
    troubles = [each for each in troubles if not any(_is_rebound(each[1], other) for _, other in troubles)]
    for trouble, step in troubles:
        spread[trouble] += step.count
        urgent.update([trouble] * step.urgent)

    def weight(each: tuple[str, Step]) -> tuple[object, ...]:
        trouble, step = each
        is_many = spread[trouble] >= _MANY
        return is_many, trouble in urgent, spread[trouble], step.count, -step.onset // MINUTE, _has_scale(step)

    main_trouble, main = max(troubles, key=weight)
    telling = [step for trouble, step in troubles if step.entity in asking or spread[trouble] >= _MANY or step is main]
    steps = sorted(telling or (step for _, step in troubles), key=lambda step: step.onset)
    sized = [replace(step, group_size=max(sizes[step.group], step.count) if step.group else None) for step in steps]
    main, others = sized[steps.index(main)], spread[main_trouble] - main.count
    first = next((step for step in sized if step.urgent and step.onset <= main.onset - _HEAD_START), None)
    if first and _trouble(first) == main_trouble:
        others -= first.count
    elsewhere = (step for step in sized if step.urgent and step.group != main.group and _trouble(step) != main_trouble)
    then = max((step for step in elsewhere if not first or step.group != first.group), key=_count, default=None)
    return {
        "size": size,
        "title": _title(main, others, first, then, directory)
        + "; the others have recovered" * (lingers and bool(first)),
        "summary": _summary(main.kind, size, sized, [step for step in (first, main, then) if step], directory),
        "timeline": tuple(sized),
        "runbook": next((step.runbook for step in (first, main, *sized) if step and step.runbook), None),
        "labels": _shared([audience.labels for audience in account.audiences.values()]),
        "routes": routes(incident.routes if incident.paged_at is not None else (), account, directory),
    }


def routes(paged: tuple[Route, ...], account: Account, directory: Directory) -> tuple[Route, ...]:
    """One for each owner. Those that have paged stay as they are, since other labels would page anew."""
    told = {_owner(route.labels, directory) for route in paged}
    anyone_asks = any(audience.is_paged for audience in account.audiences.values())
    due = (each for key, each in sorted(account.audiences.items()) if key not in told and each.is_paged == anyone_asks)
    return *paged, *(Route(FLEET, "fleet", audience.labels) for audience in due)


def strands(incident: Alert) -> int:
    """How many different troubles it tells of, counting one for each group. One that spreads much later is another."""
    firsts = {step.group: step for step in reversed(incident.timeline)}.values()
    began = {_trouble(step): step.onset for step in reversed(incident.timeline)}

    def strand(step: Step) -> tuple[str, float]:
        delay = step.onset - began[_trouble(step)] if step.count >= _MANY else 0
        return _trouble(step), delay // _TOGETHER

    return len(set(map(strand, firsts)))


def _title(main: Step, others: int, first: Step | None, then: Step | None, directory: Directory) -> str:
    place = _place(main) + f" and {others:,} more" * (others > 0)
    title = Trouble(main.kind, main.blamed).on(place, main.count + others > 1)
    title += f" since {clock(main.onset, directory.zone)}"
    if first:
        title += f"; {Trouble(first.kind, first.blamed).of(_place(first))} first"
    return title + (f"; {Trouble(then.kind, then.blamed).of(_place(then))} too" if then else "")


def _summary(kind: Kind, size: int, steps: list[Step], in_title: list[Step], directory: Directory) -> str:
    told = sorted(steps, key=lambda step: (step not in in_title, not step.urgent))[:_IN_SUMMARY]
    lines = (
        f"{clock(step.onset, directory.zone)}, {_place(step)}"
        + f", such as {printable(step.entity)}" * (step.count > 1)
        + f": {step.summary}"
        for step in sorted(told, key=lambda step: step.onset)
    )
    is_one_wave = len(in_title) == 1 and all(step.kind == kind for step in steps)
    return ". ".join((f"{kind} on {size} entities at once" if is_one_wave else f"{size} alerts in all", *lines))


def _place(step: Step) -> str:
    if step.count == 1:
        return printable(step.entity)
    if not step.group:
        return f"{step.count:,} entities"
    return f"{step.count:,} of {step.group_size:,} {members_called(step.group)}"


def _joined(one: Step, other: Step, count: int) -> Step:
    """The worse of the two stands for both; of equals, the first by name."""
    worse = min(one, other, key=lambda step: (-_badness(step), step.entity))
    worse = one if one.entity == other.entity and _badness(one) == _badness(other) else worse
    return replace(worse, onset=min(one.onset, other.onset), count=count, urgent=one.urgent or other.urgent)


def _badness(step: Step) -> float:
    if step.blamed is None:
        return 0.0
    return abs(step.blamed.miss) if step.blamed.seconds_left is None else -step.blamed.seconds_left


def _trouble(step: Step) -> str:
    return f"{step.kind} {metric_of(step.blamed.series)} {step.blamed.miss > 0}" if step.blamed else step.kind


def _is_rebound(step: Step, fault: Step) -> bool:
    """A leap back from the fault, which would read as a healthy value."""
    if not (step.blamed and step.blamed.finding == "leap" and fault.blamed and fault.blamed.finding == "deviation"):
        return False
    is_alike = step.group == fault.group and metric_of(step.blamed.series) == metric_of(fault.blamed.series)
    return is_alike and step.onset >= fault.onset and step.blamed.miss * fault.blamed.miss < 0


def _count(step: Step) -> int:
    return step.count


def _has_scale(step: Step) -> bool:
    return bool(step.blamed and step.blamed.low > 0)


def _owner(labels: dict[str, str], directory: Directory) -> str:
    return "\n".join(labels.get(key, "") for key in directory.route_labels)


def _shared(each: list[dict[str, str]]) -> dict[str, str]:
    return {key: value for key, value in each[0].items() if all(other.get(key) == value for other in each)}
