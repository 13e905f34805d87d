"""The routes that take samples: Prometheus's remote write, and OpenTelemetry's metrics.

They are plain WSGI, since Flask would take as long over a request as some hundred samples do.
"""

from collections.abc import Iterable
from http import HTTPStatus
from typing import NamedTuple
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import msgspec
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from werkzeug import Request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.http.push import JSON, OTLP_PATH, PATHS, PROTOBUF, UNSUPPORTED, Push, Receipt
from sentinel.queries.query import QueryError
from sentinel.serve.guard import SAFETY_HEADERS, Guard
from sentinel.serve.server import RETRY_SOON
from sentinel.serve.source import Source

_STATUSES = {UNSUPPORTED: 415, "too_large": 413, "too_many_fields": 413}  # by reason; the rest are 400
_TEXT = {"Content-Type": "text/plain; charset=utf-8"}


class _Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes = b""


def in_front_of(rest: WSGIApplication, source: Source, guard: Guard) -> WSGIApplication:
    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] not in PATHS:
            return rest(environ, start_response)
        status, headers, body = _answer(Request(environ, populate_request=False), source, guard)
        start_response(f"{status} {HTTPStatus(status).phrase}", list((headers | SAFETY_HEADERS).items()))
        return [body]

    return application


def _answer(request: Request, source: Source, guard: Guard) -> _Answer:
    try:
        guard.admit(request)
        if request.method != "POST":
            raise MethodNotAllowed(["POST"], "samples are sent with POST")
        kind = request.mimetype, request.mimetype_params.get("proto"), request.headers.get("Content-Encoding", "")
        receipt = source.push(Push(request.path, *kind, request.get_data()))
    except HTTPException as error:
        return _refusal(request, error.code or 400, _as_text(error.description), dict(error.get_headers()))
    except RejectedError as error:
        return _refusal(request, _STATUSES.get(error.reason, HTTPStatus.BAD_REQUEST), _as_text(error), {})
    except QueryError as error:
        return _refusal(request, error.status, _as_text(error), RETRY_SOON)
    return _for_otlp(request, receipt) if request.path == OTLP_PATH else _for_remote_write(receipt)


def _for_remote_write(receipt: Receipt) -> _Answer:
    headers = _written(receipt.written, receipt.histograms)
    if receipt.error:
        text = f"refused {receipt.refused:,} of the samples, and took the rest: {_as_text(receipt.error)}\n"
        return _Answer(HTTPStatus.BAD_REQUEST, headers | _TEXT, text.encode())
    return _Answer(HTTPStatus.NO_CONTENT, headers)


def _for_otlp(request: Request, receipt: Receipt) -> _Answer:
    answer = ExportMetricsServiceResponse()
    if receipt.error:
        answer.partial_success.rejected_data_points = receipt.refused
        answer.partial_success.error_message = _as_text(receipt.error)
    return _in_kind(request, HTTPStatus.OK, answer, {})


def _refusal(request: Request, status: int, text: str, headers: dict[str, str]) -> _Answer:
    if request.path == OTLP_PATH:
        return _in_kind(request, status, Status(message=text), headers)
    return _Answer(status, headers | _written(0, 0) | _TEXT, f"{text}\n".encode())


def _written(samples: int, histograms: int) -> dict[str, str]:
    counts = {"Samples": samples, "Histograms": histograms, "Exemplars": 0}
    return {f"X-Prometheus-Remote-Write-{kind}-Written": str(count) for kind, count in counts.items()}


def _as_text(error: object) -> str:
    return str(error).encode(errors="backslashreplace").decode()


def _in_kind(
    request: Request, status: int, message: Status | ExportMetricsServiceResponse, headers: dict[str, str]
) -> _Answer:
    if request.mimetype == JSON:
        return _Answer(
            status, headers | {"Content-Type": JSON}, msgspec.json.encode(json_format.MessageToDict(message))
        )
    return _Answer(status, headers | {"Content-Type": PROTOBUF}, message.SerializeToString())
