"""What can go wrong with the broker, in words."""

import logging
import ssl
import time

log = logging.getLogger(__name__)

_LOG_INTERVAL = 30.0


class UnavailableError(Exception):
    """The broker cannot do it now. Asking again is safe."""


class MissingError(UnavailableError):
    """There is no such stream."""


def explain_failure(host: str, port: int, error: BaseException) -> str:
    where = f"RabbitMQ at {host}:{port}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the certificate of {where} is not trusted ({error.verify_message}); see cluster.ca_file"
    if isinstance(error, ssl.SSLError):
        return f"TLS with {where} failed: {error.reason or error.strerror}"
    return f"cannot reach {where}: {getattr(error, 'strerror', None) or str(error) or type(error).__name__}"


class Complaints:
    """Every stream fails when a node does, and one line is enough."""

    def __init__(self) -> None:
        self._next_line = 0.0

    def note(self, error: Exception) -> None:
        log.debug("%s", error)
        if time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _LOG_INTERVAL
            log.warning("%s; trying again", error)
