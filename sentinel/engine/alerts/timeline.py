"""An incident's account of itself: what moved first and what followed."""

import math
from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import replace

from sentinel.common.series_names import metric_of
from sentinel.common.text import printable
from sentinel.common.units import MINUTE
from sentinel.engine.alerts.alert import Alert, Kind, Step
from sentinel.engine.alerts.audiences import MANY, Audience, Faults, audience_of, owner_of, routes, shared, trouble_of
from sentinel.engine.alerts.directory import Directory
from sentinel.engine.alerts.wording import Trouble, clock, members_called

MOST_STEPS = 50  # and as many again that ask for a page
MOST_ROUTES = 100
HEAD_START = MINUTE - 1  # less may be no more than the order in which hosts report
_IN_SUMMARY = 5  # steps; up to twice as many, to name each fault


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
        key, audience = owner_of(member.labels, directory), audience_of(member, asks, directory)
        if key in self.audiences or len(self.audiences) < MOST_ROUTES:
            self._widen(key, audience)
        else:
            self._widen(owner_of({}, directory), replace(audience, labels={}))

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

    def _widen(self, key: str, audience: Audience) -> None:
        self.audiences[key] = self.audiences.get(key, audience).joined(audience)


def describe(incident: Alert, account: Account, size: int, lingers: bool, directory: Directory) -> dict[str, Any]:
    """The fields of the incident's alert that follow from its account. It `lingers` for its first movers alone."""
    if not account.steps:  # version 0.1 stored it
        return {"size": size}
    spread, urgent = Counter[str](), set[str]()
    asking = {step.entity for step in account.steps.values() if step.urgent}
    earliest = min((step.onset for step in account.steps.values() if step.urgent), default=-math.inf)
    # What began earlier on a host or two, and has come to nothing, was chance.
    troubles = [
        (_trouble(step), step)
        for _, step in sorted(account.steps.items())
        if step.urgent or step.count >= MANY or step.onset > earliest - HEAD_START
    ]
    troubles = [each for each in troubles if not any(_is_rebound(each[1], other) for _, other in troubles)]
    for trouble, step in troubles:
        spread[trouble] += step.count
        urgent.update([trouble] * step.urgent)

    def weight(each: tuple[str, Step]) -> tuple[object, ...]:
        trouble, step = each
        is_many = spread[trouble] >= MANY
        return is_many, trouble in urgent, spread[trouble], step.count, -step.onset // MINUTE, _fold(step)

    main_trouble, main = max(troubles, key=weight)
    telling = [step for trouble, step in troubles if step.entity in asking or spread[trouble] >= MANY or step is main]
    steps = sorted(telling or (step for _, step in troubles), key=lambda step: step.onset)
    struck = sorted(steps, key=_count)  # some of them may have gone since
    sizes = {step.group: max(directory.group_sizes()[step.group], step.count) for step in struck}
    sized = [replace(step, group_size=sizes[step.group] if step.group else None) for step in steps]
    main, others = sized[steps.index(main)], spread[main_trouble] - main.count
    first = next((step for step in sized if step.urgent and step.onset <= main.onset - HEAD_START), None)
    if first and _trouble(first) == main_trouble:
        others -= first.count
    named = {step.group for step in (first, main) if step}
    further = (step for step in sized if step.urgent and step is not first and _trouble(step) != main_trouble)
    then = max(
        (step for step in further if step.group not in named or step.kind == "silence"), key=_count, default=None
    )
    faults, in_title = Faults(account.steps.values(), main, sized), [step for step in (first, main, then) if step]
    apart = faults.one_step_each([*in_title, *sized], account.audiences.values())
    return {
        "size": size,
        "title": _title(main, others, first, then, directory)
        + "; the others have recovered" * (lingers and bool(first)),
        "summary": _summary(main.kind, size, sized, in_title, apart, directory),
        "timeline": tuple(sized),
        "runbook": next((step.runbook for step in (first, main, *sized) if step and step.runbook), None),
        "labels": shared([audience.labels for audience in account.audiences.values()]),
        "routes": routes(
            incident.routes if incident.paged_at is not None else (), account.audiences, faults, directory
        ),
    }


def _title(main: Step, others: int, first: Step | None, then: Step | None, directory: Directory) -> str:
    place = _place(main) + f" and {others:,} more" * (others > 0)
    title = Trouble(main.kind, main.blamed).on(place, main.count + others > 1)
    title += f" since {clock(main.onset, directory.zone)}"
    if first:
        title += f"; {Trouble(first.kind, first.blamed).of(_place(first))} first"
    return title + (f"; {Trouble(then.kind, then.blamed).of(_place(then))} too" if then else "")


def _summary(
    kind: Kind, size: int, steps: list[Step], in_title: list[Step], apart: list[Step], directory: Directory
) -> str:
    """`apart` has a step for each fault. Of too many, the latest are news."""
    needed = [*in_title, *(step for step in reversed(apart) if step not in in_title)][: 2 * _IN_SUMMARY]
    rest = sorted((step for step in steps if step not in needed), key=lambda step: not step.urgent)
    told = [*needed, *rest][: max(_IN_SUMMARY, len(needed))]
    lines = (
        f"{clock(step.onset, directory.zone)}, {_place(step)}"
        + f", such as {printable(step.entity)}" * (step.count > 1)
        + f": {step.summary}"
        for step in steps
        if step in told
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
    return trouble_of(step.kind, step.blamed)


def _is_rebound(step: Step, fault: Step) -> bool:
    """A leap back from the fault, which would read as a healthy value."""
    if not (step.blamed and step.blamed.finding == "leap" and fault.blamed and fault.blamed.finding == "deviation"):
        return False
    is_alike = step.group == fault.group and metric_of(step.blamed.series) == metric_of(fault.blamed.series)
    return is_alike and step.onset >= fault.onset and step.blamed.miss * fault.blamed.miss < 0


def _count(step: Step) -> int:
    return step.count


def _fold(step: Step) -> float:
    """How many times too high or too low it is; 0 where a multiple says nothing."""
    if not (step.blamed and step.blamed.low > 0):
        return 0.0
    less, more = sorted((step.blamed.observed, step.blamed.expected))
    return more / less if less > 0 else math.inf
