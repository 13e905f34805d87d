"""What signals and dying threads ask of the main loop. It imports nothing heavy, so it can be in force early."""

import logging
import os
import signal
import threading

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

    def stop_gently(self) -> None:
        """From now on the loop is asked to stop. A second signal does not wait for it."""
        for number in _STOPS:
            signal.signal(number, lambda *_: os._exit(0) if self.stop else setattr(self, "stop", True))

    def watch_threads(self) -> None:
        threading.excepthook = self._note_death

    def _note_death(self, death: threading.ExceptHookArgs) -> None:
        if not self.stop:
            name = death.thread.name if death.thread else "unknown"
            log.critical("the %s thread failed", name, exc_info=death.exc_value)
            self.dead_thread = name
