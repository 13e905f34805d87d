"""History from a Prometheus server's range API, a page at a time."""

import base64
import http.client
import math
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode, urlsplit
from zoneinfo import ZoneInfo

from sentinel.common.errors import UserError
from sentinel.common.tls import client_context
from sentinel.ingest.tables.indexed_batch import IndexedBatch
from sentinel.ingest.tables.prometheus_json import RangeReader, RangeSeries, decode_answer
from sentinel.ingest.tables.source import OnFault, refuse

PASSWORD_VARIABLE = "SENTINEL_PROMETHEUS_PASSWORD"
_FIRST_STEPS = 60  # until an answer shows how many series there are
_MAX_STEPS = 10_000  # Prometheus refuses more than 11,000
_PAGE_BYTES = 16 << 20
_MAX_PAGE_BYTES = 256 << 20
_TIMEOUT = 150  # seconds; Prometheus gives up on a query after 120
_TOO_MUCH = (b"too many samples", b"maximum resolution", b"timed out", b"exceeds the limit")


class _TooMuchError(UserError):
    """A shorter page may do."""


@dataclass(frozen=True)
class PrometheusHistory:
    url: str
    queries: tuple[str, ...]
    start: float
    end: float
    step: float
    entity_label: str | None = None
    password: str = field(default="", repr=False)  # of the URL's user
    name: str = "prometheus"

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.url)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise UserError("--prometheus takes a URL such as http://localhost:9090")
        if url.password:
            raise UserError(f"process lists show --prometheus; keep the user there, and set {PASSWORD_VARIABLE}")
        if not self.queries:
            raise UserError("--prometheus needs a --query, such as --query node_load1")
        if self.step < 0.001 or self.end <= self.start:
            raise UserError("--step must be above zero, and --since before --until")

    @property
    def address(self) -> str:
        """The URL without its user."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"

    def batches(self, zone: ZoneInfo, arrived: float, on_fault: OnFault = refuse) -> Iterator[IndexedBatch]:
        reader, tls = RangeReader(self.address, self.name, self.entity_label), client_context()
        # Times are multiples of the step, so that two runs ask for the same samples.
        first, stop = math.ceil(self.start / self.step), math.floor(self.end / self.step) + 1
        at, steps, most_steps = first, _FIRST_STEPS, _MAX_STEPS
        while at < stop:
            steps = min(steps, stop - at)
            try:
                answers = [(query, self._ask(query, at, at + steps - 1, tls)) for query in self.queries]
            except _TooMuchError:
                if steps == 1:
                    raise
                steps = most_steps = steps // 2
                continue
            at += steps
            for indexed in reader.batches(answers, arrived):
                yield indexed._replace(progress=(at - first) / (stop - first))
            size = sum(len(series.values) for _, answer in answers for series in answer)
            steps = max(1, min(most_steps, 4 * steps, steps * _PAGE_BYTES // max(size, 1)))
        if not reader.rows:
            raise UserError(f"{self.address} has no samples for {' or '.join(self.queries)} in that period")

    def _ask(self, query: str, first: int, last: int, tls: ssl.SSLContext) -> list[RangeSeries]:
        period = {"start": f"{first * self.step:.3f}", "end": f"{last * self.step:.3f}", "step": f"{self.step:.3f}"}
        request = urllib.request.Request(f"{self.address}/api/v1/query_range?{urlencode({'query': query} | period)}")
        if (url := urlsplit(self.url)).username:
            secret = base64.b64encode(f"{unquote(url.username or '')}:{self.password}".encode())
            request.add_unredirected_header("Authorization", f"Basic {secret.decode()}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT, context=tls) as response:
                body = response.read(_MAX_PAGE_BYTES)
        except urllib.error.HTTPError as error:
            with error:
                body = error.read(10_000)
            if any(sign in body for sign in _TOO_MUCH):
                raise _TooMuchError(f"{self.address} finds the query {query!r} too large; narrow it") from None
            if not body.startswith(b"{"):
                raise UserError(f"{self.address} answered the range query with {error.code} {error.reason}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise UserError(f"cannot reach {self.address}: {getattr(error, 'reason', error)}") from None
        if len(body) == _MAX_PAGE_BYTES:
            raise _TooMuchError(f"the query {query!r} has too many series; narrow it")
        return decode_answer(body, self.address)
