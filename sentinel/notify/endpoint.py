"""Posts JSON to a URL that must stay secret."""

import asyncio
import logging
import os
import socket
import ssl
from contextlib import closing
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import urlsplit

import httpx

from sentinel.common.address import is_loopback
from sentinel.notify.sender import SendError
from sentinel.notify.settings import HttpDestination

_OBJECTIONS = (400, 413, 422)  # to the message. Any other status may pass, or be mended in the settings

for _library in ("httpx", "httpcore"):
    logging.getLogger(_library).setLevel(logging.WARNING)  # they log every URL


class Endpoint:
    """Follows no redirect, so the token goes nowhere else, and reads no whole body, which could be endless."""

    def __init__(self, settings: HttpDestination, path: str = "") -> None:
        assert settings.url
        url = urlsplit(settings.url.reveal())
        self._url = (url._replace(path=url.path.rstrip("/").removesuffix(path) + path) if path else url).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "Sentinel"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.reveal()}"
        self._timeout, self._tls = settings.timeout_seconds, settings.tls_context()
        self._may_use_proxy = not is_loopback(url.hostname or "")

    def post(self, body: bytes) -> float | None:
        """Returns the receiver's time, rounded down to the second, if its answer is dated."""
        response = self._exchange(body)
        if not response.is_success:
            status, wait = response.status_code, response.headers.get("Retry-After", "")
            cause = f"it answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
            raise SendError(cause, status in _OBJECTIONS, float(wait) if wait.isdecimal() else 0.0)
        date = parsedate_tz(response.headers.get("Date", ""))
        return mktime_tz(date) if date else None

    def _exchange(self, body: bytes) -> httpx.Response:
        """One deadline for all of it: httpx's own time-outs start again with every byte."""
        try:
            with closing(asyncio.new_event_loop()) as loop:  # asyncio.run would wait for a name server that hangs
                try:
                    return loop.run_until_complete(asyncio.wait_for(self._request(body), self._timeout))
                finally:
                    loop.run_until_complete(loop.shutdown_asyncgens())
        except TimeoutError:
            raise SendError(f"no answer within {self._timeout:g} s") from None
        except (httpx.HTTPError, OSError) as error:
            raise SendError(_cause(error)) from None

    async def _request(self, body: bytes) -> httpx.Response:
        async with (
            httpx.AsyncClient(timeout=None, verify=self._tls, trust_env=self._may_use_proxy) as client,
            client.stream("POST", self._url, content=body, headers=self._headers) as response,
        ):
            return response


def _cause(error: BaseException | None) -> str:
    """The libraries' own words may quote the request."""
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return "its certificate is not trusted, or is for another name; see ca_file"
        if isinstance(error, ssl.SSLError):
            return f"TLS failed ({error.reason})"
        if isinstance(error, socket.gaierror) and error.strerror:
            return error.strerror
        if isinstance(error, OSError) and error.errno:
            return os.strerror(error.errno)
        error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
    return "it or a proxy hung up, or does not speak HTTP"
