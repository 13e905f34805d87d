"""Everything that outlives the process. It changes only through `apply`, so the journal can make it again.

To keep something more, give it a part here, and its changes an entry in `entries`.
"""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

from sentinel.daemon.entries import Configure, Entry, EntryReader
from sentinel.engine import snapshot
from sentinel.engine.alert import Event
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings
from sentinel.ingest.subscriber import Session
from sentinel.samples import Batch
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.store import Store

SCHEMAS = {
    "engine": Schema(snapshot.Ledger, snapshot.DTYPES),
    "session": Schema(Session | None),
}


class State:
    def __init__(self, parts: Mapping[str, Part]) -> None:
        """A part that is missing starts empty."""
        self.engine = snapshot.restore(*parts["engine"]) if "engine" in parts else Engine(DetectionSettings())
        self.session: Session | None = parts["session"].data if "session" in parts else None

    def parts(self) -> dict[str, Part]:
        """Good until the next change."""
        return {"engine": Part(*snapshot.take_snapshot(self.engine)), "session": Part(self.session)}

    def apply(self, entry: Entry) -> list[Event]:
        match entry:
            case Batch():
                return self.engine.feed(entry).events
            case Configure(settings, zone, now):
                return self.engine.configure(settings, ZoneInfo(zone), now)
            case Session():
                self.session = entry
                return []
            case _:
                return self.engine.apply(entry)


def recover(store: Store) -> State:
    """The events of the journal were announced when they happened, and are dropped here."""
    state, reader = State(store.load(SCHEMAS)), EntryReader()
    store.replay(lambda record: state.apply(reader.decode(record)))
    return state
