"""Publishes an access log as it grows, until it is told to stop."""

import logging
import math
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sentinel.common.errors import UserError
from sentinel.common.requests import TOPIC_PREFIX
from sentinel.common.signals import Signals
from sentinel.ingest.access_logs.decoder import MAX_SITE_CHARS
from sentinel.ingest.access_logs.files import NO_STATUS, lacks_statuses, not_a_log
from sentinel.ingest.access_logs.follow import Follower
from sentinel.ingest.access_logs.parser import AccessParser
from sentinel.ingest.mqtt.connection import describe
from sentinel.ingest.mqtt.publisher import GaveUpError, Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.publish.bookmarks import claim_bookmark, claim_site
from sentinel.publish.courier import MESSAGE_BYTES, Courier
from sentinel.visitors.settings import VisitorSettings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 2.0  # after a stop, for what is on its way
_SAMPLE_BYTES = 256 << 10


def publish_log(
    settings: BrokerSettings,
    path: Path,
    named: str | None,
    state: Path,
    confirm: bool = True,
    log_format: str | None = None,
    max_bytes: int = MESSAGE_BYTES,
) -> None:
    """Sits out a broker's or a daemon's absence, until Ctrl-C or SIGTERM. Unless `named`, the site is the file's."""
    site = path.stem if named is None else named
    if not 0 < len(site) <= MAX_SITE_CHARS or not site.isprintable() or "+" in site or "#" in site:
        raise UserError(f"a site's name must have 1 to {MAX_SITE_CHARS} characters, and neither + nor #: {site!r:.60}")
    topic = TOPIC_PREFIX + site
    with claim_bookmark(state, settings, topic, path) as bookmark:
        if path.exists() or not bookmark.exists():
            _check_format(path, VisitorSettings(log_format=log_format))
        signals, origin = Signals(reloadable=False), f"{socket.gethostname()} {bookmark.name}"
        publisher = Publisher(settings, patience=None, gives_up=_soon_after_stop(signals))
        with suppress(GaveUpError), Follower(path, bookmark) as follower, publisher:
            if named is None:
                claim_site(state, settings, site, path)
            courier = Courier(publisher, topic, origin if confirm else None, named is not None, max_bytes)
            signals.stop_gently()
            follower.commit()  # so that a log that is rotated before its first line is sent is still owed
            log.info("following %s to %s on %s", path, topic, describe(settings))
            courier.await_daemon()
            while not signals.stop:
                if block := follower.read():
                    courier.deliver(follower.name_block(), block.lstrip(b"\0"), follower.header)
                else:
                    time.sleep(_POLL_SECONDS)
                follower.commit()


def _soon_after_stop(signals: Signals) -> Callable[[], bool]:
    deadline = math.inf

    def is_due() -> bool:
        nonlocal deadline
        if signals.stop:
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        return time.monotonic() >= deadline

    return is_due


def _check_format(path: Path, settings: VisitorSettings) -> None:
    """So that a slip does not send some other log to the broker."""
    if path.exists() and not path.is_file():
        raise UserError(f"--follow takes a file, and {path} is none")
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    if sample.startswith(b"\x1f\x8b"):
        raise UserError(f"{path} is gzipped, so it cannot grow; give it to `sentinel visitors`")
    requests, unreadable = AccessParser(settings).parse("", sample[: sample.rfind(b"\n") + 1], time.time())
    if unreadable and not requests:
        raise not_a_log(str(path), sample, settings)
    if lacks_statuses(requests):
        log.warning("%s: %s", path, NO_STATUS)
