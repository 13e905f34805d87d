"""Posts JSON to a URL that must stay secret."""

import logging
import ssl
from urllib.parse import urlsplit

import httpx

from sentinel.common.address import is_loopback
from sentinel.notify.sender import SendError
from sentinel.notify.settings import HttpDestination

_OBJECTIONS = (400, 413, 422)  # to the message. Any other status may pass, or be mended in the settings

for _library in ("httpx", "httpcore"):
    logging.getLogger(_library).setLevel(logging.WARNING)  # they log every URL


class Endpoint:
    """Follows no redirect, so the token goes nowhere else, and reads no body, which could be endless."""

    def __init__(self, settings: HttpDestination, path: str = "") -> None:
        assert settings.url
        url = urlsplit(settings.url.reveal())
        self._url = (url._replace(path=url.path.rstrip("/").removesuffix(path) + path) if path else url).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "Sentinel"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.reveal()}"
        self._timeout, self._tls = settings.timeout_seconds, settings.tls_context()
        self._may_use_proxy = not is_loopback(url.hostname or "")

    def post(self, body: bytes) -> None:
        try:
            with httpx.stream(
                "POST",
                self._url,
                content=body,
                headers=self._headers,
                timeout=self._timeout,
                verify=self._tls,
                trust_env=self._may_use_proxy,
            ) as response:
                status, wait = response.status_code, response.headers.get("Retry-After", "")
        except httpx.TimeoutException:
            raise SendError(f"no answer within {self._timeout:g} s") from None
        except httpx.HTTPError as error:
            raise SendError(_cause(error)) from None
        if not response.is_success:
            cause = f"it answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
            raise SendError(cause, status in _OBJECTIONS, float(wait) if wait.isdecimal() else 0.0)


def _cause(error: BaseException | None) -> str:
    """The libraries' own words may quote the request."""
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return "its certificate is not trusted, or is for another name; see ca_file"
        if isinstance(error, ssl.SSLError):
            return f"TLS failed ({error.reason})"
        if isinstance(error, OSError) and error.strerror:
            return error.strerror
        error = error.__cause__ or error.__context__
    return "it or a proxy hung up, or does not speak HTTP"
