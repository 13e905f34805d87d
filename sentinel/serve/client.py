"""Asks a running daemon's API. It uses no proxy and follows no redirect, so the token goes nowhere else."""

import http.client
from base64 import b64encode
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

import msgspec

from sentinel.common.address import reachable_at
from sentinel.common.errors import UserError
from sentinel.serve.settings import HttpSettings

_PATIENCE = 30  # seconds


class Client:
    def __init__(self, settings: HttpSettings) -> None:
        self._settings, self.address = settings, settings.listen

    def get(self, path: str, **query: object) -> Any:
        given = {key: value for key, value in query.items() if value is not None}
        return self._ask("GET", f"{path}?{urlencode(given, errors='replace')}", None)

    def post(self, path: str, **body: object) -> Any:
        try:
            return self._ask("POST", path, msgspec.json.encode(body))
        except UnicodeEncodeError:
            raise UserError("bad body: a name or cause must be valid UTF-8") from None

    def _ask(self, method: str, path: str, body: bytes | None) -> Any:
        (host, port), where = self._settings.address, self._settings.listen
        headers = {"Content-Type": "application/json"}
        if token := self._settings.token:
            # As a password, which can hold any character.
            headers["Authorization"] = "Basic " + b64encode(f":{token.reveal()}".encode()).decode()
        try:
            with closing(http.client.HTTPConnection(reachable_at(host), port, _PATIENCE)) as connection:
                connection.request(method, f"/api/{path}", body, headers)
                response = connection.getresponse()
                answer = msgspec.json.decode(response.read())
        except (http.client.HTTPException, ConnectionResetError, ValueError):
            raise UserError(f"what answers at {where} is not Sentinel's API") from None
        except OSError as error:
            cause = error.strerror or error
            raise UserError(
                f"cannot reach Sentinel at {where} ({cause}); if it runs elsewhere, pass --daemon"
            ) from None
        if response.status == http.HTTPStatus.UNAUTHORIZED:
            raise UserError(f"Sentinel at {where} wants its token; set SENTINEL_HTTP_TOKEN_FILE, or pass its --config")
        if response.status != http.HTTPStatus.OK:
            said = answer.get("error") if isinstance(answer, dict) else None
            raise UserError(said or f"{where} answered with status {response.status}")
        return answer
