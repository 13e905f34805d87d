import queue
import signal
import subprocess
from datetime import UTC

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from sentinel.common.errors import UserError
from sentinel.ingest.access_logs.decoder import AccessDecoder
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.stamps import split_stamp
from sentinel.publish.access_log import publish_log
from sentinel.visitors import views
from sentinel.visitors.settings import VisitorSettings
from sentinel.visitors.tracker import Tracker
from tests.support import traffic
from tests.support.programs import SENTINEL


@pytest.fixture
def inbox(mosquitto):
    messages, client = queue.Queue(), Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: messages.put(Message(message.topic, message.payload))
    client.on_subscribe = lambda *_: messages.put("subscribed")
    client.connect("127.0.0.1", mosquitto.port)
    client.subscribe("#", 1)
    client.loop_start()
    assert messages.get(timeout=30) == "subscribed"
    yield messages
    client.disconnect()
    client.loop_stop()


def test_a_followed_log_gives_the_verdicts_of_the_file(mosquitto, inbox, tmp_path):
    hits = sorted(traffic.people(60) + traffic.guesser("203.0.113.7", traffic.START + 6000))
    log, received = tmp_path / "access.log", []
    command = [*SENTINEL, "publish", "--follow", log, "--site", "shop", "--broker", mosquitto.url, "--no-confirm"]

    def write(start, end):
        with log.open("ab") as file:
            file.write(traffic.log_of(hits[start:end]))

    def receive(lines):
        while sum(split_stamp(message.payload)[1].count(b"\n") for message in received) < lines:
            received.append(inbox.get(timeout=60))

    write(0, 100)
    for end in (300, len(hits)):
        with subprocess.Popen(command) as publisher:
            try:
                receive(end - 200)
                write(end - 200, end - 100)
                log.rename(tmp_path / f"access.log-{end}")
                write(end - 100, end)
                receive(end)
            finally:
                publisher.send_signal(signal.SIGTERM)
        assert publisher.returncode == 0
        write(end, len(hits) - 200)

    assert b"".join(split_stamp(message.payload)[1] for message in received) == traffic.log_of(hits)
    tracker = Tracker(VisitorSettings())
    for requests in AccessDecoder(tracker.settings, UTC, Rejections(), 1 << 20).decode(received, traffic.NOW):
        tracker.feed(requests)
    assert views.ranked(tracker) == views.ranked(traffic.tracked(hits)) and views.ranked(tracker)[0].flagged


@pytest.mark.parametrize(("site", "message"), [("shop", "its first line is 'sshd: hello'"), ("a+b", "neither")])
def test_the_wrong_file_or_name_is_refused_before_anything_is_sent(mosquitto, tmp_path, site, message):
    (tmp_path / "auth.log").write_text("sshd: hello\n")
    with pytest.raises(UserError, match=message):
        publish_log(BrokerSettings(broker=mosquitto.url), tmp_path / "auth.log", site, tmp_path)
