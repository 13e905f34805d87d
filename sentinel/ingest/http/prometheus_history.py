"""History from a Prometheus server's range API, a page at a time."""

import base64
import http.client
import math
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.parse import unquote, urlencode, urlsplit
from zoneinfo import ZoneInfo

import msgspec

from sentinel.common.backoff import Backoff
from sentinel.common.errors import UserError
from sentinel.common.tls import client_context
from sentinel.ingest.tables.indexed_batch import IndexedBatch
from sentinel.ingest.tables.prometheus_json import RangeAnswer, RangeReader, decode_answer
from sentinel.ingest.tables.source import OnFault, refuse

PASSWORD_VARIABLE = "SENTINEL_PROMETHEUS_PASSWORD"
_FIRST_STEPS = 60  # until an answer shows how many series there are
_MAX_STEPS = 10_000  # Prometheus refuses more than 11,000
_PAGE_BYTES = 16 << 20
_MAX_PAGE_BYTES = 256 << 20
_TIMEOUT = 150  # seconds; Prometheus gives up on a query after 120
_TRIES = 6  # of a request that a busy or failing server turns down
_LONGEST_WAIT = 300.0  # seconds, whatever Retry-After says
_TOO_MUCH = (b"too many samples", b"maximum resolution", b"timed out", b"exceeds the limit")


class _RefusedError(UserError):
    """The server is there, but does not answer this."""


class _TooMuchError(_RefusedError):
    """A shorter page may do."""


class _Metric(msgspec.Struct):
    type: str = "unknown"


class _Metadata(msgspec.Struct):
    data: dict[str, list[_Metric]]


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
        tls, families = client_context(), dict[str, str]()
        reader = RangeReader(self.address, self.name, self.entity_label, families)
        try:
            families |= self._ask_for_types(tls)
        except (_RefusedError, msgspec.DecodeError, UnicodeError):
            reader.warn("it does not tell the types of its metrics, so counters are told by name and behaviour")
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
            size = sum(series.size for _, answer in answers for series in answer.series)
            steps = max(1, min(most_steps, 4 * steps, steps * _PAGE_BYTES // max(size, 1)))
        if not reader.rows:
            raise UserError(f"{self.address} has no samples for {' or '.join(self.queries)} in that period")

    def _ask_for_types(self, tls: ssl.SSLContext) -> dict[str, str]:
        """A metric on whose type the targets disagree has none."""
        metadata = msgspec.json.decode(self._get("metadata", "the request for types", tls), type=_Metadata).data
        types = {name: {one.type for one in said} for name, said in metadata.items()}
        return {name: said.pop() if len(said) == 1 else "unknown" for name, said in types.items()}

    def _ask(self, query: str, first: int, last: int, tls: ssl.SSLContext) -> RangeAnswer:
        period = {"start": f"{first * self.step:.3f}", "end": f"{last * self.step:.3f}", "step": f"{self.step:.3f}"}
        body = self._get(f"query_range?{urlencode({'query': query} | period)}", f"the query {query!r}", tls)
        return decode_answer(body, self.address)

    def _get(self, path: str, what: str, tls: ssl.SSLContext) -> bytes:
        """The body, which may be Prometheus's account of an error."""
        request, backoff = urllib.request.Request(f"{self.address}/api/v1/{path}"), Backoff(1.0, _LONGEST_WAIT)
        if (url := urlsplit(self.url)).username:
            secret = base64.b64encode(f"{unquote(url.username or '')}:{self.password}".encode())
            request.add_unredirected_header("Authorization", f"Basic {secret.decode()}")
        for tries in range(1, _TRIES + 1):
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT, context=tls) as response:
                    body: bytes = response.read(_MAX_PAGE_BYTES)
            except urllib.error.HTTPError as error:
                with error:
                    body = error.read(10_000)
                if any(sign in body for sign in _TOO_MUCH):
                    raise _TooMuchError(f"{self.address} finds {what} too large; narrow it") from None
                if (
                    (error.code == 429 or error.code >= 500)
                    and error.code != HTTPStatus.NOT_IMPLEMENTED
                    and tries < _TRIES
                ):
                    wait = _seconds_until(error.headers.get("Retry-After", ""))
                    time.sleep(min(backoff.next_delay() if wait is None else wait, _LONGEST_WAIT))
                    continue
                if not body.startswith(b"{"):
                    status = f"{error.code} {error.reason}" + f", {tries} times" * (tries > 1)
                    raise _RefusedError(f"{self.address} answered {what} with {status}") from None
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise UserError(f"cannot reach {self.address}: {getattr(error, 'reason', error)}") from None
            break
        if len(body) == _MAX_PAGE_BYTES:
            raise _TooMuchError(f"{what} has too many series; narrow it")
        return body


def _seconds_until(retry_after: str) -> float | None:
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    except ValueError:
        return None
