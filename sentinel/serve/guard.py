"""Decides who may ask: no page from another site, and beyond loopback or through a proxy nobody without the token."""

import re
import socket
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from sentinel.common.address import as_ip, is_loopback
from sentinel.serve.settings import HttpSettings

_PUBLIC = ("/metrics", "/healthz", "/readyz")
_PRIVATE_NAMES = ("*.local", "*.internal", "*.svc", "*.home.arpa")  # no stranger can register one
# Headers, as WSGI spells them.
_OF_PROXIES = re.compile("HTTP_(?:FORWARDED|X_FORWARDED_.*|VIA|X_REAL_IP|.*_CLIENT_IP|CF_CONNECTING_IP)")
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


def guard(app: Flask, settings: HttpSettings) -> None:
    on_loopback = is_loopback(settings.address[0])
    allowed = [name.lower() for name in settings.allowed_hosts]
    own_names = ["localhost", socket.gethostname().lower(), settings.address[0].lower(), *allowed]

    def is_own_name(host: str) -> bool:
        """Another site can point its own name at this address, and its pages would then count as Sentinel's."""
        if as_ip(host) or _matches(host, own_names):
            return True
        return not on_loopback and bool(host) and ("." not in host or _matches(host, _PRIVATE_NAMES))

    def has_token() -> bool:
        given = request.authorization
        return bool(settings.token and given and settings.token.matches(given.token or given.password or ""))

    @app.before_request
    def admit() -> None:
        host, origin = request.headers.get("Host", "localhost").lower(), request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            # Behind a proxy that rewrites Host, the page's own origin is the proxy's.
            # The page's scripts come with an Origin too. They hold no data, and only they could show this error.
            if not _matches(_host_of(origin), allowed) and not _is_own_asset():
                abort(403, "a page from another site may not use Sentinel; a proxy's name goes in http.allowed_hosts")
        elif request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not _follows_a_link():
            abort(403, "a page from another site may not use Sentinel")
        if has_token():
            return
        if not settings.token and request.path not in _PUBLIC:
            if not on_loopback:
                abort(403, "Sentinel listens beyond loopback, so this needs a token; set http.token_file")
            if any(map(_OF_PROXIES.fullmatch, request.environ)):
                abort(403, "this came through a proxy, so it needs a token; set http.token_file")
        if not is_own_name(_host_of(f"//{host}")) and (request.path in _PUBLIC or not settings.token):
            abort(403, "Sentinel does not know itself by this host name; add it to http.allowed_hosts")
        if settings.token and request.path not in _PUBLIC:
            text = "send the token as 'Authorization: Bearer TOKEN', or as the password with any user name"
            raise Unauthorized(text, www_authenticate=WWWAuthenticate("basic", {"realm": "Sentinel"}))

    @app.after_request
    def fence(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _follows_a_link() -> bool:
    return request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"


def _is_own_asset() -> bool:
    return request.endpoint == "page.asset" and request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"


def _host_of(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


def _matches(name: str, patterns: list[str] | tuple[str, ...]) -> bool:
    return bool(name) and any(fnmatchcase(name, pattern) for pattern in patterns)
