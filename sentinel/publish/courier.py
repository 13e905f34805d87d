"""Sends a log's lines until a daemon says that it has them."""

import hashlib
import logging
import secrets
import threading
import time
from collections.abc import Iterable, Iterator

from sentinel.ingest.access_logs.headers import header_after
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.stamps import CONFIRMATIONS, Stamp

log = logging.getLogger(__name__)

MESSAGE_BYTES = 256 << 10
_ENVELOPE_BYTES = 512  # the stamp, the topic and the header
_LEAST_BYTES = 1024
_FIRST_PAUSE, _LAST_PAUSE = 1.0, 60.0  # seconds between questions, which queue up for a daemon that is away
_PATIENCE = 15.0  # seconds for a daemon that has answered before; a cluster's turn of streams takes several
_FIRST_PATIENCE = 2.0


class Courier:
    """A stamp without lines is a question. Its answer comes behind those to all that was sent before it."""

    def __init__(
        self, publisher: Publisher, topic: str, origin: str | None, expects_company: bool, max_bytes: int
    ) -> None:
        """`origin` tells this log from the site's others. Without it, the broker's word is enough."""
        self._publisher, self._topic, self._expects_company = publisher, topic, expects_company
        self._part_bytes = max(min(max_bytes, MESSAGE_BYTES) - _ENVELOPE_BYTES, _LEAST_BYTES)
        self._awaited: set[str] = set()
        self._changed = threading.Condition()
        self._has_heard = False
        self._sender = f"{_digest(topic, 8)}/{_digest(origin, 8)}" if origin else ""
        if origin:
            publisher.listen(f"{CONFIRMATIONS}{_digest(topic, 8)}/+", self._note_confirmation)

    def await_daemon(self) -> None:
        """Returns once one answers, on the very topic that the lines take."""
        question, started, has_warned = Stamp(secrets.token_hex(8), self._sender), time.monotonic(), False
        self._expect([question.id])
        while self._sender:
            if not self._publisher.awaits_broker:
                self._publisher.send(self._topic, question.line())
            pause = min(max((time.monotonic() - started) / 10, _FIRST_PAUSE), _LAST_PAUSE)
            if self._are_confirmed([question.id], pause):
                break
            if not has_warned and time.monotonic() - started >= (_PATIENCE if self._has_heard else _FIRST_PATIENCE):
                has_warned = True
                self._explain_wait()
        if has_warned:
            log.info("a daemon reads %s now", self._topic)
        self._has_heard = True

    def deliver(self, name: str, lines: bytes, header: bytes = b"") -> None:
        """The same lines under the same name count once, however often they are sent."""
        parts = _parts(lines, self._part_bytes, header)
        messages = {_digest(f"{name} {start} {len(part)}", 16): part for start, part in parts}
        self._expect(messages if self._sender else ())
        while messages:
            for id, part in messages.items():
                self._publisher.send(self._topic, Stamp(id, self._sender).line() + part)
            self._publisher.flush()
            if not self._are_confirmed(messages, _FIRST_PATIENCE):
                self.await_daemon()
            messages = {id: part for id, part in messages.items() if id in self._awaited}
            if messages:
                log.warning(
                    "some lines did not reach the daemon through %s; sending them again. If this goes on, give this "
                    "publisher the `ingest.max_message_bytes` that the daemon and the broker allow",
                    self._topic,
                )

    def _expect(self, ids: Iterable[str]) -> None:
        with self._changed:
            self._awaited.update(ids)

    def _are_confirmed(self, ids: Iterable[str], seconds: float) -> bool:
        return self._publisher.wait(self._changed, lambda: self._awaited.isdisjoint(ids), seconds)

    def _note_confirmation(self, topic: str, payload: bytes) -> None:
        if topic == CONFIRMATIONS + self._sender:
            with self._changed:
                self._awaited.difference_update(payload.decode(errors="replace").split())
                self._changed.notify_all()
        elif not self._expects_company:
            self._expects_company = True
            log.warning("another log is sent to %s too, and both count as one site; name each with --site", self._topic)

    def _explain_wait(self) -> None:
        log.warning(
            "no daemon has answered on %s, so the lines wait in the log. Start `sentinel run` on this broker; if it "
            "runs, see that it reads that topic, and that the broker lets it write and this publisher read %s#. "
            "With version 0.1.0, pass --no-confirm",
            self._topic,
            CONFIRMATIONS,
        )


def _digest(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:digits]


def _parts(lines: bytes, size: int, header: bytes) -> Iterator[tuple[int, bytes]]:
    """Whole lines and where they start, except that one longer than `size` is cut.

    Each part of a W3C or CSV log begins with its header, so that any daemon can read it, also after a restart.
    """
    start = 0
    while start < len(lines):
        limit = start + max(size - len(header), size // 2)
        end = lines.rfind(b"\n", start, limit) + 1 or limit
        yield start, header + lines[start:end]
        start, header = end, header_after(lines[start:end], header)
