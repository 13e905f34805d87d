"""Publishes an access log as it grows, until it is told to stop."""

import hashlib
import logging
import os
import time
from pathlib import Path

from sentinel.common.errors import UserError
from sentinel.common.requests import TOPIC_PREFIX
from sentinel.common.signals import Signals
from sentinel.ingest.access_logs.decoder import MAX_SITE_CHARS
from sentinel.ingest.access_logs.files import not_a_log
from sentinel.ingest.access_logs.follow import Follower
from sentinel.ingest.access_logs.parser import AccessParser
from sentinel.ingest.mqtt.connection import describe
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.visitors.settings import VisitorSettings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_SAMPLE_BYTES = 256 << 10


def publish_log(settings: BrokerSettings, path: Path, site: str, state: Path) -> None:
    """Sits out a broker's absence. Ctrl-C or SIGTERM ends it once all is acknowledged, and a second one at once."""
    if not 0 < len(site) <= MAX_SITE_CHARS or not site.isprintable() or "+" in site or "#" in site:
        raise UserError(f"a site's name must have 1 to {MAX_SITE_CHARS} characters, and neither + nor #: {site!r:.60}")
    topic = TOPIC_PREFIX + site
    route = os.fsencode(f"{describe(settings)} {topic} {path.parent.resolve() / path.name}")
    bookmark = state / "bookmarks" / f"{hashlib.sha256(route).hexdigest()[:16]}.json"
    if path.exists() or not bookmark.exists():
        _check_format(path)
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    bookmark.parent.mkdir(exist_ok=True)
    signals = Signals(reloadable=False)
    with Follower(path, bookmark) as follower, Publisher(settings, patience=None) as publisher:
        signals.stop_gently()
        log.info("following %s to %s on %s", path, topic, describe(settings))
        while not signals.stop:
            block = follower.read()
            if lines := block.lstrip(b"\0"):
                publisher.send(topic, lines)
                publisher.flush()
            follower.commit()
            if not block:
                time.sleep(_POLL_SECONDS)


def _check_format(path: Path) -> None:
    """So that a slip does not send some other log to the broker."""
    if path.exists() and not path.is_file():
        raise UserError(f"--follow takes a file, and {path} is none")
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    if sample.startswith(b"\x1f\x8b"):
        raise UserError(f"{path} is gzipped, so it cannot grow; give it to `sentinel visitors`")
    requests, unreadable = AccessParser(VisitorSettings()).parse("", sample[: sample.rfind(b"\n") + 1], time.time())
    if unreadable and not requests:
        raise not_a_log(str(path), sample)
