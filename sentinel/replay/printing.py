"""What `replay` shows: alerts and the table of epsilons on standard output, all else on standard error."""

import sys
from collections import Counter
from collections.abc import Iterator

from sentinel.common.text import counted, listed
from sentinel.engine.alerts.alert import Event, moment
from sentinel.engine.intake import Fate
from sentinel.ingest.tables.similar_names import similar_name_notes
from sentinel.replay.incidents import Incident
from sentinel.replay.run import Result
from sentinel.replay.silences import MOST_SILENCES
from sentinel.replay.tuning import covered, evaluate, recommend

_SKIPPED = {
    Fate.DUPLICATE: "at a repeated time",
    Fate.LATE: "older than the row before",
    Fate.FUTURE_TIME: "dated far ahead",
    Fate.SERIES_LIMIT: "past the limit on series",
}


def print_result(result: Result, epsilon: float, with_alerts: bool) -> None:
    alerts = result.alerts.get(epsilon, {}) if with_alerts else {}
    for alert in sorted(alerts.values(), key=lambda alert: (alert.start, alert.entity)):
        print(Event("opened" if alert.active else "closed", alert))
    for problem in result.problems:
        print(f"sentinel: {problem}", file=sys.stderr)
    for note in notes_on(result):
        print(note, file=sys.stderr)


def notes_on(result: Result) -> Iterator[str]:
    for note in similar_name_notes(result.entities) + similar_name_notes(result.series):
        yield f"in {result.name!r}, {note}"
    if result.silences_left_out:
        left_out = counted(result.silences_left_out, "shorter one")
        yield f"in {result.name!r}, only each entity's {MOST_SILENCES} longest silences are shown, and not {left_out}"
    if result.rows and not result.judged:
        yield f"{result.name!r} ended while Sentinel was still learning, so nothing was judged"


def print_summary(results: list[Result], epsilon: float) -> None:
    fates = sum((result.fates for result in results), Counter[Fate]())
    alerts = sum(len(result.alerts.get(epsilon, {})) for result in results)
    if rows := sum(result.rows for result in results):
        line = f"{counted(alerts, 'alert')} in {counted(rows, 'row')} with {counted(fates.total(), 'value')}"
        skipped = [
            f"{fates[fate]:,} {_SKIPPED.get(fate, fate.name.lower())}" for fate in fates if fate != Fate.ACCEPTED
        ]
        print(line + (f"; skipped: {', '.join(skipped)}" if skipped else ""), file=sys.stderr)
    if ignored := sorted({name for result in results for name in result.ignored}):
        print(
            f"not judged, as they are identifiers or clocks, or match ingest.ignore_series: {listed(ignored, 5, None)}",
            file=sys.stderr,
        )


def print_tuning(incidents: list[Incident], results: list[Result], current: float) -> None:
    if not any(result.entities for result in results):
        return
    shown = covered(incidents, results)
    epsilons = sorted({epsilon for result in results for epsilon in result.alerts}, reverse=True)
    evaluations = [evaluate(epsilon, shown, results) for epsilon in epsilons]
    best = recommend(evaluations, current)
    print(" epsilon  caught  missed  false alerts  all alerts  firing when healthy    F1")
    for one in evaluations:
        marks = ", ".join(["current"] * (one.epsilon == current) + ["recommended"] * (one is best))
        counts = f"{len(one.caught):8}{len(one.missed):8}{one.false_alerts:14}{one.alerts:12}"
        print(f"{spelled(one.epsilon):>8}{counts}{one.firing_when_healthy:21.2%}{one.f1:6.2f}  {marks}".rstrip())
    if left_out := len(incidents) - len(shown):
        print(f"\nNot counted: {counted(left_out, 'incident')} outside the times or the entities of the data.")
    if best is None:
        print("\nNo epsilon catches any of these incidents; check their times and their time zone.")
        return
    print(
        f"\nRecommended: --epsilon {spelled(best.epsilon)}. It catches {len(best.caught)} of "
        f"{counted(len(shown), 'incident')}, with {counted(best.false_alerts, 'false alert')}."
    )
    for incident in best.missed:
        owner = f" on {incident.entity!r}" if incident.entity else ""
        print(f"  missed: {moment(incident.start)} to {moment(incident.end)}{owner}")


def spelled(epsilon: float) -> str:
    mantissa, _, exponent = f"{epsilon:e}".partition("e")
    return f"{float(mantissa):g}e{int(exponent)}"
