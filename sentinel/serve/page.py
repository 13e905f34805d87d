"""The page and its assets."""

from flask import Blueprint, Response, send_from_directory

from sentinel.serve.report import ASSETS

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


def routes() -> Blueprint:
    page = Blueprint("page", __name__)

    @page.get("/")
    def index() -> Response:
        return asset("index.html")

    @page.get("/assets/<path:name>")
    def asset(name: str) -> Response:
        response = send_from_directory(ASSETS, name)
        response.headers["Content-Security-Policy"] = _POLICY
        return response

    return page
