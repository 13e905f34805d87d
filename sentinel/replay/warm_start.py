"""Learns history into a state folder, for the daemon to go on from."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sentinel.common.errors import UserError
from sentinel.config import Settings
from sentinel.engine.engine import Engine
from sentinel.engine.intake import Fate
from sentinel.runtime.entries import Configure
from sentinel.runtime.state import recover
from sentinel.store.store import Store


@contextmanager
def learning_into_state(settings: Settings, now: float) -> Iterator[Engine]:
    """The folder's engine. It is saved at the end, so an interruption leaves the folder as it was."""
    with closing(Store(settings.state)) as store:
        state, folder = recover(store), settings.state.path
        state.apply(Configure(settings.detection, settings.timezone, now))
        engine, before = state.engine, int(state.engine.fates[Fate.ACCEPTED])
        yield engine
        if engine.fates[Fate.ACCEPTED] == before:
            print(f"nothing new was learned, so {folder} is unchanged", file=sys.stderr)
            return
        engine.await_series()
        store.checkpoint(state.parts(), background=False)
        if store.status.problem:
            raise UserError(store.status.problem)
    series, alerts = len(engine.registry.series_table), len(engine.alerts.active())
    print(f"{folder} now holds {series:,} series; go on with: sentinel run --state {folder}", file=sys.stderr)
    if alerts:
        print(f"alerts still open, which live samples will confirm or close: {alerts:,}", file=sys.stderr)
