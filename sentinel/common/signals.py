"""What signals and dying threads ask of the main loop. It imports nothing heavy, so it can be in force early."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

log = logging.getLogger(__name__)

_STOPS = (signal.SIGTERM, signal.SIGINT)


class Signals:
    """From its making, SIGTERM and Ctrl-C end the process at once, which the state is built to survive."""

    def __init__(self, reloadable: bool) -> None:
        self.stop = self.reload = False
        self.dead_thread: str | None = None
        for number in _STOPS:
            signal.signal(number, lambda *_: os._exit(0))
        if reloadable:
            signal.signal(signal.SIGHUP, lambda *_: setattr(self, "reload", True))

    def stop_gently(self, loss: Callable[[], str | None] = lambda: None) -> None:
        """From now on the loop is asked to stop. A second signal does not wait for it, and tells of any `loss`."""
        for number in _STOPS:
            signal.signal(number, lambda *_: _exit_at_once(loss()) if self.stop else setattr(self, "stop", True))

    def watch_threads(self) -> None:
        threading.excepthook = self._note_death

    def _note_death(self, death: threading.ExceptHookArgs) -> None:
        if not self.stop:
            name = death.thread.name if death.thread else "unknown"
            log.critical("the %s thread failed", name, exc_info=death.exc_value)
            self.dead_thread = name


def _exit_at_once(loss: str | None) -> None:
    if loss:
        with suppress(OSError):
            os.write(2, f"sentinel: {loss}\n".encode(errors="replace"))
    os._exit(1 if loss else 0)
