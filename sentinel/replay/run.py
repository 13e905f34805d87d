"""One history through the engine."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sentinel.common.annotations import Annotate, Annotation
from sentinel.common.errors import UserError
from sentinel.common.samples import Batch
from sentinel.config import Settings
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.engine import Engine
from sentinel.engine.intake import Fate
from sentinel.ingest.assembly.histograms import Histograms
from sentinel.ingest.tables.history import History
from sentinel.ingest.tables.source import Faults
from sentinel.replay.gaps import GapFinder
from sentinel.replay.report_data import Recorder, ReportData
from sentinel.replay.scores import ScoresWriter
from sentinel.replay.series_filter import SeriesFilter
from sentinel.replay.silences import silence_alerts

OnProgress = Callable[[float], None]


@dataclass(frozen=True)
class Job:
    history: History
    settings: Settings
    started: float  # the wall clock, which stands for every batch's arrival
    scores: Path | None = None
    other_epsilons: tuple[float, ...] = ()  # each is tried by an engine of its own, as it changes what is learned
    for_report: bool = False
    events: tuple[Annotation, ...] = ()  # each counts only from its own time on


@dataclass
class Result:
    name: str
    alerts: dict[float, dict[str, Alert]] = field(default_factory=dict)  # by epsilon, then id; in their last state
    problems: list[str] = field(default_factory=list)  # what could not be read or written
    rows: int = 0
    fates: Counter[Fate] = field(default_factory=Counter)  # of the values
    judged: bool = False  # learning came to an end
    entities: set[str] = field(default_factory=set)
    series: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)  # of the series
    start: float = math.inf
    end: float = -math.inf
    step: float = 0.0  # the usual time between rows
    silences_left_out: int = 0
    report_data: ReportData | None = None

    def note_extent(self, batch: Batch) -> None:
        for shape in set(batch.shapes):
            self.entities.add(shape.entity)
            self.series.update(shape.names)
        if len(times := np.frombuffer(batch.times)):
            self.start, self.end = min(self.start, times.min()), max(self.end, times.max())
            if not self.step and len(steps := np.diff(np.unique(times[:10_000]))):
                self.step = float(np.median(steps))


def replay(job: Job, on_progress: OnProgress = lambda _: None, engine: Engine | None = None) -> Result:
    """Bad input ends up in the result's `problems`. Give an `engine` to go on from what it has learned."""
    detection, zone = job.settings.detection, job.settings.zone
    faults, histograms, series_filter = Faults(), Histograms(), SeriesFilter(job.settings.ingest)
    result = Result(job.history.name, ignored=series_filter.ignored)
    engine = engine or Engine(detection, zone)
    fates_before = engine.fates.copy()
    others = {epsilon: Engine(replace(detection, epsilon=epsilon), zone) for epsilon in job.other_epsilons}
    engines = others | {detection.epsilon: engine}
    result.alerts = {epsilon: {} for epsilon in engines}
    for one, annotation in product(engines.values(), job.events):
        one.apply(Annotate(annotation))
    recorder = Recorder(engine) if job.for_report else None
    gaps = GapFinder(engine.registry, engine.alerts.aftermath.log)
    try:
        with ScoresWriter(job.scores) if job.scores else nullcontext() as scores:
            for indexed in job.history.batches(zone, job.started, faults):
                indexed = indexed._replace(
                    batch=series_filter.apply(histograms.reduce(indexed.batch), indexed.has_identifiers)
                )
                for epsilon, one in engines.items():
                    trace = one is engine and (bool(scores) or not result.judged)
                    outcome = one.feed(indexed.batch, trace, detail=one is engine and job.for_report)
                    if recorder and one is engine:
                        recorder.add(indexed.batch, outcome)
                    result.alerts[epsilon] |= {event.alert.id: event.alert for event in outcome.events}
                    if verdicts := outcome.verdicts:
                        result.judged |= not np.isnan(verdicts.score).all()
                        if scores:
                            scores.add(indexed, verdicts)
                gaps.add(indexed.batch)
                result.ignored |= indexed.left_out
                result.rows += len(indexed.rows)
                result.fates[Fate.DUPLICATE] += indexed.repeated
                result.note_extent(indexed.batch)
                on_progress(indexed.progress)
    except UserError as error:
        result.problems.append(str(error))
    except OSError as error:
        result.problems.append(f"{error.filename or result.name}: {error.strerror}")
    silences, result.silences_left_out = silence_alerts(gaps, engine, result.alerts[detection.epsilon])
    result.alerts[detection.epsilon] |= silences
    result.report_data = recorder.finish() if recorder else None
    result.problems[:0] = faults.messages()
    result.fates.update(dict(zip(Fate, (engine.fates - fates_before).tolist(), strict=True)))
    return result
