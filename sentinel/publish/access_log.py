"""Publishes an access log as it grows, until it is told to stop."""

import logging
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
from sentinel.publish.bookmarks import claim_bookmark
from sentinel.visitors.settings import VisitorSettings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 1.0
_SAMPLE_BYTES = 256 << 10


def publish_log(settings: BrokerSettings, path: Path, site: str, state: Path) -> None:
    """Sits out a broker's absence. Ctrl-C or SIGTERM ends it once all is acknowledged, and a second one at once."""
    if not 0 < len(site) <= MAX_SITE_CHARS or not site.isprintable() or "+" in site or "#" in site:
        raise UserError(f"a site's name must have 1 to {MAX_SITE_CHARS} characters, and neither + nor #: {site!r:.60}")
    topic = TOPIC_PREFIX + site
    with claim_bookmark(state, settings, topic, path) as bookmark:
        if path.exists() or not bookmark.exists():
            _check_format(path)
        signals = Signals(reloadable=False)
        with Follower(path, bookmark) as follower, Publisher(settings, patience=None) as publisher:
            signals.stop_gently()
            log.info("following %s to %s on %s", path, topic, describe(settings))
            while True:
                follower.commit()  # first of all too, so that a log that is rotated unheard is still owed
                if signals.stop:
                    return
                block = follower.read()
                if not block:
                    time.sleep(_POLL_SECONDS)
                elif (lines := block.lstrip(b"\0")) and not _send_until_heard(publisher, topic, lines, signals):
                    return


def _send_until_heard(publisher: Publisher, topic: str, lines: bytes, signals: Signals) -> bool:
    """False if it is told to stop first."""
    if publisher.deliver(topic, lines):
        return True
    log.warning("nobody is subscribed to %s; the lines wait in the log until `sentinel run` has started", topic)
    while not signals.stop:
        time.sleep(_RETRY_SECONDS)
        if publisher.deliver(topic, lines):
            log.info("%s has a subscriber now", topic)
            return True
    return False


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
