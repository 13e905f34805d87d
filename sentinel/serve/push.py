"""The routes that take samples: Prometheus's remote write, and OpenTelemetry's metrics."""

from http import HTTPStatus

import msgspec
from flask import Blueprint, Response, request
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.http.push import JSON, OTLP_PATH, PROTOBUF, REMOTE_WRITE_PATH, UNSUPPORTED, Push, Receipt
from sentinel.queries.query import QueryError
from sentinel.serve.source import Source

_STATUSES = {UNSUPPORTED: 415, "too_large": 413, "too_many_fields": 413}  # by reason; the rest are 400
_RETRY_SECONDS = "2"


def routes(source: Source) -> Blueprint:
    blueprint = Blueprint("push", __name__)

    def take() -> Receipt:
        kind = request.mimetype, request.mimetype_params.get("proto"), request.headers.get("Content-Encoding", "")
        try:
            return source.push(Push(request.path, *kind, request.get_data()))
        except RejectedError as error:
            raise QueryError(str(error), _STATUSES.get(error.reason, HTTPStatus.BAD_REQUEST)) from None

    @blueprint.post(REMOTE_WRITE_PATH)
    def remote_write() -> Response:
        receipt = take()
        headers = _written(receipt.written, receipt.histograms)
        if receipt.error:
            text = f"refused {receipt.refused:,} of the samples, and took the rest: {_as_text(receipt.error)}\n"
            return Response(text, HTTPStatus.BAD_REQUEST, headers, "text/plain")
        return Response(status=HTTPStatus.NO_CONTENT, headers=headers)

    @blueprint.post(OTLP_PATH)
    def otlp() -> Response:
        receipt, answer = take(), ExportMetricsServiceResponse()
        if receipt.error:
            answer.partial_success.rejected_data_points = receipt.refused
            answer.partial_success.error_message = _as_text(receipt.error)
        return _in_kind(answer)

    @blueprint.errorhandler(QueryError)
    def explain(error: QueryError) -> Response:
        if request.path == OTLP_PATH:
            response = _in_kind(Status(message=_as_text(error)))
        else:
            response = Response(f"{_as_text(error)}\n", headers=_written(0, 0), mimetype="text/plain")
        response.status_code = error.status
        if error.status == HTTPStatus.SERVICE_UNAVAILABLE:
            response.headers["Retry-After"] = _RETRY_SECONDS
        return response

    return blueprint


def _written(samples: int, histograms: int) -> dict[str, str]:
    counts = {"Samples": samples, "Histograms": histograms, "Exemplars": 0}
    return {f"X-Prometheus-Remote-Write-{kind}-Written": str(count) for kind, count in counts.items()}


def _as_text(error: Exception) -> str:
    return str(error).encode(errors="backslashreplace").decode()


def _in_kind(message: Status | ExportMetricsServiceResponse) -> Response:
    if request.mimetype == JSON:
        return Response(msgspec.json.encode(json_format.MessageToDict(message)), mimetype=JSON)
    return Response(message.SerializeToString(), mimetype=PROTOBUF)
