"""Access logs through the tracker, and the site's rates through the engine."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sentinel.common.samples import Batch
from sentinel.common.units import MINUTE
from sentinel.config import Settings
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.commands import Tick
from sentinel.engine.engine import Engine
from sentinel.ingest.access_logs.history import LogHistory
from sentinel.ingest.access_logs.parser import AccessParser
from sentinel.replay.report_data import Recorder
from sentinel.visitors import views
from sentinel.visitors.settings import VisitorSettings
from sentinel.visitors.tracker import Tracker
from sentinel.visitors.views import Visitor


@dataclass
class Findings:
    tracker: Tracker
    history: LogHistory
    alerts: dict[str, Alert] = field(default_factory=dict)  # by id, in their last state
    dropped: dict[str, Visitor] = field(default_factory=dict)  # flagged, and then dropped at the cap
    start: float = math.inf
    end: float = 0.0
    recorder: Recorder | None = None  # of the site's rates, for a report

    def visitors(self) -> Iterator[Visitor]:
        """Each once, by its highest score."""
        dropped = sorted(self.dropped.values(), key=_rank)
        seen = set()
        for visitor in heapq.merge(views.everyone(self.tracker), dropped, key=_rank):
            if visitor.visitor not in seen:
                yield visitor
            if visitor.visitor in self.dropped:
                seen.add(visitor.visitor)

    def ranked(self, limit: int) -> list[Visitor]:
        """Those with a score, but for the members that a group stands for."""
        both = sorted([*views.ranked(self.tracker, limit=limit), *self.dropped.values()], key=_rank)
        highest = {one.visitor: one for one in reversed(both)}
        return [one for one in both if highest[one.visitor] is one][:limit]

    def count_flagged(self, site: views.Site) -> int:
        again = (views.find(self.tracker, site.site, name) for name in self.dropped)
        return site.flagged + sum(not (visitor and visitor.flagged) for visitor in again)

    def keep_flagged(self, rows: NDArray[np.intp]) -> None:
        for visitor in views.describe(self.tracker, rows[self.tracker.state.statuses["peak"][rows] > 1]):
            if visitor.flagged:
                self.dropped[visitor.visitor] = min(visitor, self.dropped.get(visitor.visitor, visitor), key=_rank)


def replay_logs(
    paths: list[Path], site: str, settings: Settings, visitors: VisitorSettings, now: float, for_report: bool = False
) -> Findings:
    """Nobody is forgotten with time, since nothing is kept afterwards. Bad input ends up in `history`."""
    tracker, engine = Tracker(visitors), Engine(settings.detection, settings.zone)
    findings = Findings(tracker, LogHistory(AccessParser(visitors, settings.zone, live=False), site, now))
    tracker.before_dropping = findings.keep_flagged
    findings.recorder = Recorder(engine) if for_report else None

    def judge_rates(batch: Batch) -> None:
        if batch.rows:
            outcome = engine.feed(batch, detail=for_report)
            findings.alerts |= {event.alert.id: event.alert for event in outcome.events}
            if findings.recorder:
                findings.recorder.add(batch, outcome)

    for requests in findings.history.read(paths):
        judge_rates(tracker.feed(requests))
        findings.start = min(float(requests.columns["time"][0]), findings.start)
        findings.end = min(float(requests.columns["time"][-1]), now)
    judge_rates(tracker.tick(Tick(now, MINUTE)))  # ends every minute but the one in which the log stops
    return findings


def _rank(visitor: Visitor) -> float:
    return 1.0 if visitor.score is None else -visitor.score
