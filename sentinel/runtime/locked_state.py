"""A state, and the lock under which other threads may look at it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sentinel.common.requests import Requests
from sentinel.engine.alerts.alert import Event
from sentinel.engine.engine import Engine
from sentinel.engine.intake import Fate
from sentinel.ingest.decode.rejections import ROUTINE_REASONS, Rejections
from sentinel.notify.outbox import Outbox
from sentinel.runtime.entries import Entry
from sentinel.runtime.state import State
from sentinel.supervised.taught import Taught
from sentinel.visitors.tracker import Tracker, warm_up_visitors

log = logging.getLogger(__name__)


class LockedState:
    def __init__(self, state: State) -> None:
        self._state = state
        self._lock = threading.Lock()  # not held while a disk or a broker is awaited

    @contextmanager
    def reading(self) -> Iterator[Engine]:
        with self._lock:
            yield self._state.engine

    @contextmanager
    def visitors(self) -> Iterator[Tracker]:
        with self._lock:
            yield self._state.tracker

    @contextmanager
    def taught(self) -> Iterator[Taught]:
        with self._lock:
            yield self._state.taught

    @contextmanager
    def outbox(self) -> Iterator[Outbox]:
        with self._lock:
            yield self._state.outbox

    def _prepare(self, entry: Entry) -> None:
        """Outside the lock, since the very first time it compiles."""
        if isinstance(entry, Requests):
            warm_up_visitors()

    def _change(self, entry: Entry) -> list[Event]:
        with self._lock:
            return self._state.apply(entry)

    @contextmanager
    def _reporting_limits(self, rejections: Rejections) -> Iterator[None]:
        """Logs what the limits on series and sites, and the reader of Sparkplug, refuse meanwhile."""
        engine, tracker = self._state.engine, self._state.tracker
        series_before, sites_before = int(engine.fates[Fate.SERIES_LIMIT]), tracker.refused["site_limit"]
        yield
        for topic, reason, detail, count in self._state.sparkplug.take_refusals():
            (rejections.count if reason in ROUTINE_REASONS else rejections.record)(reason, topic, detail, count)
        if refused := int(engine.fates[Fate.SERIES_LIMIT]) - series_before:
            detail = "no room for a new series; see detection.max_series and detection.max_series_per_entity"
            rejections.record_limit(Fate.SERIES_LIMIT.name.lower(), engine.layouts.refused, detail, refused)
        if refused := tracker.refused["site_limit"] - sites_before:
            rejections.record_limit(
                "site_limit", "visitors/#", "no room for a new site; see visitors.max_sites", refused
            )


def log_events(events: list[Event]) -> None:
    for event in events:
        if event.change != "updated":
            log.log(logging.INFO if event.change == "closed" else logging.WARNING, "%s", event)
