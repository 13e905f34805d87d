"""A request that brings samples, and what came of reading it."""

import gzip
import io
import zlib
from dataclasses import dataclass
from typing import Literal

import cramjam

from sentinel.common.samples import Samples
from sentinel.ingest.decode.rejections import RejectedError

# They also stand in for a topic, in rules and among the inputs.
REMOTE_WRITE_PATH, OTLP_PATH = PATHS = "/api/v1/write", "/v1/metrics"

Protocol = Literal["remote write 1.0", "remote write 2.0", "OTLP", "OTLP JSON"]
PROTOBUF, JSON = "application/x-protobuf", "application/json"
UNSUPPORTED = "unsupported_type"  # a reason

_VERSIONS: dict[str, Protocol] = {
    "prometheus.WriteRequest": "remote write 1.0",
    "io.prometheus.write.v2.Request": "remote write 2.0",
}
_OF_OTLP: dict[str, Protocol] = {PROTOBUF: "OTLP", JSON: "OTLP JSON"}
_ENCODINGS = {REMOTE_WRITE_PATH: ("snappy",), OTLP_PATH: ("identity", "gzip")}  # the first, unless one is named


@dataclass(frozen=True)
class Push:
    path: str
    content_type: str  # in lower case, and without its parameters
    proto: str | None  # the parameter that names a protobuf message
    encoding: str
    body: bytes

    @property
    def protocol(self) -> Protocol:
        """Raises RejectedError. Another site's page cannot post these types without asking first."""
        if self.path == OTLP_PATH:
            protocol, expected = _OF_OTLP.get(self.content_type), " or ".join(_OF_OTLP)
        else:
            protocol = _VERSIONS.get(self.proto or "prometheus.WriteRequest") if self.content_type == PROTOBUF else None
            expected = f"{PROTOBUF}, and its proto {' or '.join(_VERSIONS)}"
        if protocol is None:
            raise RejectedError(UNSUPPORTED, f"the Content-Type must be {expected}")
        return protocol

    def inflate(self, most: int) -> bytes:
        """It stops at the limit. Raises RejectedError."""
        body, allowed = self.body, _ENCODINGS[self.path]
        if (encoding := self.encoding.lower() or allowed[0]) not in allowed:
            raise RejectedError(UNSUPPORTED, f"the Content-Encoding must be {' or '.join(allowed)}")
        try:
            _check_size(len(body), most)
            if encoding == "snappy":
                _check_size(cramjam.snappy.decompress_raw_len(body), most)
                body = bytes(cramjam.snappy.decompress_raw(body))
            elif encoding == "gzip":
                body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most + 1)
                _check_size(len(body), most)
        except (cramjam.DecompressionError, OSError, EOFError, zlib.error) as error:
            raise RejectedError("malformed", f"the body is not {encoding}: {error}") from None
        return body


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise RejectedError("too_large", f"over {most:,} bytes, before or after decompression")


@dataclass
class Receipt:
    """What is ignored on purpose counts as written."""

    samples: Samples
    written: int = 0  # samples, or OpenTelemetry's points
    histograms: int = 0  # native ones of remote write, which are written besides
    refused: int = 0
    error: RejectedError | None = None  # the first

    def refuse(self, error: RejectedError, count: int = 1) -> None:
        self.refused, self.error = self.refused + count, self.error or error
