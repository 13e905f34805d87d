"""Turns a request into samples."""

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from sentinel.common.samples import Samples
from sentinel.ingest.decode.rejections import RejectedError, Rejections
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.http.namer import Namer
from sentinel.ingest.http.otlp import OtlpReader, parse_json
from sentinel.ingest.http.push import OTLP_PATH, REMOTE_WRITE_PATH, Push, Receipt
from sentinel.ingest.http.remote_write import RemoteWriteReader
from sentinel.ingest.settings import IngestSettings


class PushDecoder:
    def __init__(self, settings: IngestSettings, rejections: Rejections, survey: Survey) -> None:
        self._max_bytes, self._rejections, self._survey = settings.max_message_bytes, rejections, survey
        self._remote_write = RemoteWriteReader(Namer(REMOTE_WRITE_PATH, settings, survey))
        self._otlp = OtlpReader(Namer(OTLP_PATH, settings, survey))

    def decode(self, push: Push, arrived: float) -> Receipt:
        """Raises RejectedError for a request of which nothing can be read. A bad series costs only itself."""
        receipt = Receipt(Samples(arrived))
        try:
            if report := self._survey.read_as(push.path, push.protocol):
                report.messages += 1
            self._read(push, receipt)
        except RejectedError as error:
            self._rejections.record(error.reason, push.path, str(error))
            raise
        if receipt.error:
            self._rejections.record(receipt.error.reason, push.path, str(receipt.error), receipt.refused)
        return receipt

    def _read(self, push: Push, receipt: Receipt) -> None:
        body = push.inflate(self._max_bytes)
        try:
            match push.protocol:
                case "remote write 1.0":
                    self._remote_write.read_1(body, receipt)
                case "remote write 2.0":
                    self._remote_write.read_2(body, receipt)
                case "OTLP":
                    self._otlp.read(ExportMetricsServiceRequest.FromString(body), receipt)
                case "OTLP JSON":
                    self._otlp.read(parse_json(body), receipt)
        except DecodeError:
            raise RejectedError("malformed", f"the body is not the protobuf of {push.protocol}") from None
