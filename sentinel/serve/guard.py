"""Decides who may ask: no page from another site, and beyond loopback or through a proxy nobody without the token."""

import re
import socket
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

import flask
from werkzeug import Request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized, abort

from sentinel.common.address import as_ip, is_loopback
from sentinel.serve.settings import HttpSettings

_PUBLIC = ("/metrics", "/healthz", "/readyz")
_PRIVATE_NAMES = ("*.local", "*.internal", "*.svc", "*.home.arpa")  # no stranger can register one
# Headers, as WSGI spells them.
_OF_PROXIES = re.compile("HTTP_(?:FORWARDED|X_FORWARDED_.*|VIA|X_REAL_IP|.*_CLIENT_IP|CF_CONNECTING_IP)")
SAFETY_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


class Guard:
    def __init__(self, settings: HttpSettings) -> None:
        self._settings, self._on_loopback = settings, is_loopback(settings.address[0])
        self._allowed = [name.lower() for name in settings.allowed_hosts]
        self._own_names = ["localhost", socket.gethostname().lower(), settings.address[0].lower(), *self._allowed]

    def protect(self, app: flask.Flask) -> None:
        app.before_request(lambda: self.admit(flask.request))
        app.after_request(_fence)

    def admit(self, request: Request) -> None:
        """Raises HTTPException."""
        host, origin = request.headers.get("Host", "localhost").lower(), request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            # Behind a proxy that rewrites Host, the page's own origin is the proxy's.
            # The page's scripts come with an Origin too. They hold no data, and only they could show this error.
            if not _matches(_host_of(origin), self._allowed) and not _is_own_asset(request):
                abort(403, "a page from another site may not use Sentinel; a proxy's name goes in http.allowed_hosts")
        elif request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not _follows_a_link(request):
            abort(403, "a page from another site may not use Sentinel")
        if self._has_token(request):
            return
        if not self._settings.token and request.path not in _PUBLIC:
            if not self._on_loopback:
                abort(403, "Sentinel listens beyond loopback, so this needs a token; set http.token_file")
            if any(map(_OF_PROXIES.fullmatch, request.environ)):
                abort(403, "this came through a proxy, so it needs a token; set http.token_file")
        if not self._is_own_name(_host_of(f"//{host}")) and (request.path in _PUBLIC or not self._settings.token):
            abort(403, "Sentinel does not know itself by this host name; add it to http.allowed_hosts")
        if self._settings.token and request.path not in _PUBLIC:
            text = "send the token as 'Authorization: Bearer TOKEN', or as the password with any user name"
            raise Unauthorized(text, www_authenticate=WWWAuthenticate("basic", {"realm": "Sentinel"}))

    def _is_own_name(self, host: str) -> bool:
        """Another site can point its own name at this address, and its pages would then count as Sentinel's."""
        if as_ip(host) or _matches(host, self._own_names):
            return True
        return not self._on_loopback and bool(host) and ("." not in host or _matches(host, _PRIVATE_NAMES))

    def _has_token(self, request: Request) -> bool:
        token = self._settings.token
        return bool(token and (given := request.authorization) and token.matches(given.token or given.password or ""))


def _fence(response: flask.Response) -> flask.Response:
    response.headers.update(SAFETY_HEADERS)
    return response


def _follows_a_link(request: Request) -> bool:
    return request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"


def _is_own_asset(request: Request) -> bool:
    is_asset = isinstance(request, flask.Request) and request.endpoint == "page.asset"
    return is_asset and request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"


def _host_of(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


def _matches(name: str, patterns: list[str] | tuple[str, ...]) -> bool:
    return bool(name) and any(fnmatchcase(name, pattern) for pattern in patterns)
