import shutil
from pathlib import Path

from sentinel.engine.commands import Tick
from sentinel.ingest.mqtt.message import Message
from tests.support.devices import KEPT, START, messages_of
from tests.support.stream import learned, opened

FOLDER = Path(__file__).parents[1] / "testdata/state-1-devices"


def go_on(pipeline, minutes, **levels):
    for minute in minutes:
        now = START + 60.0 * minute
        pipeline.submit(Tick(now, 60.0))
        pipeline.take([Message(*each) for each in messages_of(minute, **levels)], now)


def test_devices_keep_their_learning_under_new_names_and_the_old_ones_go_quietly(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: START + 60.0 * KEPT)
    with opened(shutil.copytree(FOLDER, tmp_path / "state")) as (pipeline, _):
        go_on(pipeline, range(KEPT, KEPT + 60))
        with pipeline.reading() as engine:
            registry = engine.registry
            samples = {
                (entity, name): registry.series["samples"][slot]
                for entity, row in registry.entity_rows.items()
                for name, slot in registry.members[row].items()
            }
            assert [*engine.alerts.active(), *engine.alerts.closed] == []
        assert samples == {
            ("N/aabbcc/system/0", "Dc/Battery/Soc"): KEPT + 60,
            ("N/aabbcc/system/0", "Dc/Battery/Voltage"): KEPT + 60,
            ("plug1", "switch:0.apower"): KEPT + 60,
            ("sensors/shed", "t"): KEPT + 60,
            ("sensors/shed/floor", "t"): 60,
        }
        go_on(pipeline, range(KEPT + 60, KEPT + 65), soc=5)
        with pipeline.reading() as engine:
            [alert] = engine.alerts.active()
        assert (alert.entity, alert.blame[0].series) == ("N/aabbcc/system/0", "Dc/Battery/Soc")
        before = learned(pipeline)
    with opened(tmp_path / "state") as (pipeline, _):
        assert learned(pipeline)[1] == before[1]
