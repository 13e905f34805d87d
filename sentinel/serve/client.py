"""Asks a running daemon's API. It uses no proxy and follows no redirect, so the token goes nowhere else."""

import http.client
from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlencode

import msgspec

from sentinel.common.address import reachable_at
from sentinel.common.errors import UserError
from sentinel.serve.settings import HttpSettings

_PATIENCE = 30  # seconds
_BLOCK_BYTES = 1 << 20


class Client:
    def __init__(self, settings: HttpSettings) -> None:
        self._settings, self.address = settings, settings.listen

    def get(self, path: str, **query: object) -> Any:
        return self._ask("GET", path + _query_string(query), None)

    def get_all(self, path: str, **query: object) -> list[Any]:
        """Of a list that comes in pages."""
        found, following = [], _query_string(query)
        while following:
            with self._request("GET", path + following, None) as response, self._explaining():
                found += msgspec.json.decode(response.read())
                following = response.getheader("Link", "").partition(">")[0].removeprefix("<")
        return found

    def post(self, path: str, **body: object) -> Any:
        try:
            return self._ask("POST", path, msgspec.json.encode(body))
        except UnicodeEncodeError:
            raise UserError("bad body: a name or cause must be valid UTF-8") from None

    @contextmanager
    def download(self, path: str) -> Iterator[Iterator[bytes]]:
        """The answer to a POST, in blocks."""

        def read() -> bytes:
            try:
                return response.read(_BLOCK_BYTES)
            except (http.client.HTTPException, OSError):
                raise UserError(f"Sentinel at {self.address} broke off its answer") from None

        with self._request("POST", path, b"{}") as response:
            yield iter(read, b"")

    def _ask(self, method: str, path: str, body: bytes | None) -> Any:
        with self._request(method, path, body) as response, self._explaining():
            return msgspec.json.decode(response.read())

    @contextmanager
    def _request(self, method: str, path: str, body: bytes | None) -> Iterator[http.client.HTTPResponse]:
        """Raises UserError unless the status is 200."""
        host, port = self._settings.address
        headers = {"Content-Type": "application/json"}
        if token := self._settings.token:
            # As a password, which can hold any character.
            headers["Authorization"] = "Basic " + b64encode(f":{token.reveal()}".encode()).decode()
        with ExitStack() as cleanup:
            with self._explaining():
                connection = http.client.HTTPConnection(reachable_at(host), port, _PATIENCE)
                cleanup.callback(connection.close)
                connection.request(method, f"/api/{path}", body, headers)
                response = cleanup.enter_context(connection.getresponse())
                if response.status != http.HTTPStatus.OK:
                    raise self._refusal(response.status, msgspec.json.decode(response.read()))
            yield response

    def _refusal(self, status: int, answer: object) -> UserError:
        where = self.address
        if status == http.HTTPStatus.UNAUTHORIZED:
            return UserError(f"Sentinel at {where} wants its token; set SENTINEL_HTTP_TOKEN_FILE, or pass its --config")
        said = answer.get("error") if isinstance(answer, dict) else None
        return UserError(said or f"{where} answered with status {status}")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (http.client.HTTPException, ConnectionResetError, ValueError):
            raise UserError(f"what answers at {self.address} is not Sentinel's API") from None
        except OSError as error:
            cause = error.strerror or error
            raise UserError(
                f"cannot reach Sentinel at {self.address} ({cause}); if it runs elsewhere, pass --daemon"
            ) from None


def _query_string(query: dict[str, object]) -> str:
    return "?" + urlencode({key: value for key, value in query.items() if value is not None}, errors="replace")
