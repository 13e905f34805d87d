"""What can go wrong with the broker, in words."""

import logging

from sentinel.common.connect_errors import explain_connect_error
from sentinel.common.throttle import Throttle

log = logging.getLogger(__name__)

_LOG_INTERVAL = 30.0


class UnavailableError(Exception):
    """The broker cannot do it now. Asking again is safe."""


class MissingError(UnavailableError):
    """There is no such stream."""


class LeaderlessError(UnavailableError):
    """The stream has no leader: for moments, or for good if a node died while it was being made or deleted."""


def explain_failure(host: str, port: int, error: BaseException) -> str:
    return explain_connect_error(f"RabbitMQ at {host}:{port}", error, "cluster")


class ThrottledLog:
    """Every stream fails when a node does, and one line is enough."""

    def __init__(self) -> None:
        self._throttle = Throttle(_LOG_INTERVAL)

    def note(self, error: Exception) -> None:
        log.debug("%s", error)
        if self._throttle.allows():
            log.warning("%s; trying again", error)
