"""What the HTTP side may ask of whichever shell runs the engine."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from sentinel.engine.commands import Command
from sentinel.engine.engine import Engine
from sentinel.ingest.decode.dispatch import Inputs
from sentinel.supervised.taught import Taught
from sentinel.visitors.tracker import Tracker


@dataclass(frozen=True)
class Health:
    stalled: bool  # the ingest loop has not come round for a long time
    problem: str | None  # why it is not ready
    connected: bool
    messages: int
    rejected: dict[str, int]  # by reason
    families: tuple[str, ...] = ()  # the shell's own metrics, as /metrics shows them


class Source(Protocol):
    def reading(self) -> AbstractContextManager[Engine]:
        """Holds ingest still: copy what is needed, and let go."""

    def visitors(self) -> AbstractContextManager[Tracker]:
        """Like `reading`, and not to be nested in it."""

    def taught(self) -> AbstractContextManager[Taught]:
        """Like `reading`, and not to be nested in it."""

    def inputs(self) -> Inputs: ...

    def health(self) -> Health: ...

    def submit(self, command: Command) -> None:
        """Returns once the command has been applied, and is on disk."""
