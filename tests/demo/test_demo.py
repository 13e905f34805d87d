import json
import signal
import time
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from sentinel.demo.fleet import INTERVAL, make_fleet, messages_of, past_times
from sentinel.demo.incidents import INCIDENTS, ROUND, Fault, Schedule
from sentinel.demo.website import Website
from sentinel.engine.commands import Tick
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings
from sentinel.ingest.decode.decoder import Decoder
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.settings import IngestSettings
from tests.support.daemon import Daemon
from tests.support.programs import SENTINEL, free_port, wait_for
from tests.support.source import EngineSource

MONDAY = 1_767_571_200
KINDS = {Fault.POWER_CUT: "silence", Fault.RUNAWAY_LOG: "exhaustion", Fault.LOST_TRAFFIC: "fleet"}


class Rehearsal:
    """The demo without its broker and its clock."""

    def __init__(self, start):
        self.fleet, self.engine = make_fleet(Schedule(start)), Engine(DetectionSettings())
        self._decoder = Decoder(IngestSettings(), ZoneInfo("UTC"), Rejections())
        self.of_the_past = self.opened_by(past_times(start))

    def opened_by(self, times):
        messages = [Message(*message) for message in messages_of(self.fleet, times)]
        events = self.engine.feed(self._decoder.decode(messages, times[-1])).events
        events += self.engine.apply(Tick(times[-1], min(times[-1] - times[0] + INTERVAL, 10)))
        return [event.alert for event in events if event.change == "opened"]


@pytest.mark.parametrize("hours", [0, 27, 61, 110, 128, 159])
def test_the_past_is_quiet_and_the_first_incident_is_seen_at_once(hours):
    start = MONDAY + 3600 * hours
    demo = Rehearsal(start)
    assert demo.of_the_past == []
    [alert] = demo.opened_by(start + np.arange(INTERVAL, 20, INTERVAL))
    assert (alert.entity, alert.blame[0].series) == ("web-1", "cpu_percent")


def test_every_incident_raises_its_alert_and_nothing_else_does():
    start = MONDAY + 40_000
    demo, times = Rehearsal(start), start + np.arange(INTERVAL, ROUND + INTERVAL, INTERVAL)
    alerts = [alert for some in times.reshape(-1, 5) for alert in demo.opened_by(some)]
    for incident in INCIDENTS:
        began, victims = start + incident.after, incident.victims(0)
        caused = [alert for alert in alerts if began - 10 <= alert.start <= began + incident.lasts + 60]
        caused = [alert for alert in caused if alert.entity in victims or (alert.kind == "fleet" and len(victims) > 1)]
        assert KINDS.get(incident.fault, "anomaly") in {alert.kind for alert in caused}, incident
        alerts = [alert for alert in alerts if alert not in caused]
    assert alerts == []


def test_the_websites_odd_visitors_are_flagged_and_few_of_its_people():
    source, website = EngineSource(), Website(MONDAY)
    for until in (MONDAY, MONDAY + 100):
        for message in website.messages(until):
            source.publish(*message)
    found = source.client.get("/api/visitors").json
    flagged = [visitor["visitor"] for visitor in found["visitors"] if visitor["flagged"]]
    assert sum(name.startswith("203.0.113.") for name in flagged) == 6
    assert len(flagged) - 6 <= found["sites"][0]["judged"] / 100
    assert len(found["sites"][0]["kinds"]) > 1


def test_each_incident_is_told_once_and_moves_on_to_another_host():
    schedule = Schedule(MONDAY)
    told = [story for at in range(-100, 2 * int(ROUND), 2) for story in schedule.stories(MONDAY + at, MONDAY + at + 2)]
    assert told == list(schedule.stories(MONDAY - 100, MONDAY + 2 * ROUND))
    assert len(told) == 2 * len(INCIDENTS)
    assert len(set(told)) == len(told) - sum(incident.strikes_all for incident in INCIDENTS)


def test_the_command_raises_an_alert_and_leaves_the_users_broker_and_state_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTINEL_BROKER", f"mqtt://127.0.0.1:{free_port()}")
    began = int(time.time())
    with Daemon(tmp_path, command=(*SENTINEL, "demo")) as demo:
        [alert] = wait_for(
            lambda: [
                alert
                for alert in demo.alerts()
                if (alert["entity"], alert["kind"]) == ("web-1", "anomaly") and alert["start"] >= began
            ][-1:]
        )
        wait_for(lambda: (demo.metric("sentinel_visitors_flagged", site="shop") or 0) >= 4)
        wait_for(lambda: demo.metric("sentinel_alert_active", kind="model", entity="web-1"))
        entities = json.loads(demo.get("/api/entities"))["entities"]
        assert demo.metric("sentinel_rejected_total") == 0
        of_the_past = [past for past in json.loads(demo.get("/api/alerts")) if past["start"] < alert["start"] - 7200]
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(30) == 0
    assert alert["blame"][0]["series"] == "cpu_percent"
    assert [entity["progress"] for entity in entities] == [1] * 11
    for sign in (f"{demo.url}/metrics", "a runaway process", "anomaly on web-1 opened"):
        assert sign in demo.log
    for past in of_the_past:
        assert time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(past["start"])) not in demo.log
    assert "Traceback" not in demo.log
    assert not (tmp_path / "xdg-state").exists()
