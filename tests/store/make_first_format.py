"""Made the state folder that every later version must open: python -m tests.store.make_first_format

Run it again only while nothing is released. After that, a new format gets a folder of its own.
"""

import shutil
from pathlib import Path

from sentinel.config import Settings
from sentinel.engine.commands import Forget, Judge, Mute, NameCause, Pause, Tick
from sentinel.engine.settings import DetectionSettings
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.notify.outbox import Acknowledge, Reroute
from sentinel.supervised.settings import ModelSettings
from sentinel.visitors.settings import VisitorSettings
from tests.support import traffic
from tests.support.stream import START, WARM, minutes, opened

FOLDER = Path(__file__).parents[1] / "testdata/state-1"
NOW = START + 86_400.0
STREAM = minutes(WARM + 110, ["web1"], broken=(*range(WARM, WARM + 10), *range(WARM + 95, WARM + 110)))
KEPT = WARM + 100  # of its messages
MODELS = (ModelSettings(name="memory", kind="linear", inputs=("cpu",), target="memory"),)
SETTINGS = Settings(model=MODELS, visitors=VisitorSettings(forget_after_seconds=1e10))
HITS = traffic.people(15, 30) + traffic.scanner("203.0.113.9", START + 400)
_HITS_IN_CHECKPOINT = len(HITS) - 10


def _log(hits):
    return [Message("visitors/shop", traffic.log_of(hits))]


def make():
    """The alerts are in the checkpoint, so they do not depend on the detector. The journal has each kind of entry."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    with opened(FOLDER, SETTINGS) as (pipeline, _):
        pipeline.note(Reroute({"mqtt": "warning"}))
        pipeline.take(STREAM[:KEPT], NOW)
        with pipeline.reading() as engine:
            [closed], [_] = engine.alerts.closed, engine.alerts.active()
        pipeline.take(_log(HITS[:_HITS_IN_CHECKPOINT]), NOW)
        pipeline.submit(NameCause(closed.id, "a backup"))
        pipeline.checkpoint()
        other = ModelSettings(name="modes", kind="kmeans", inputs=("cpu",))
        visitors = VisitorSettings(forget_after_seconds=1e10, max_sites=5)
        pipeline.configure(
            Settings(detection=DetectionSettings(max_series=1000), model=(*MODELS, other), visitors=visitors)
        )
        pipeline.take(_log(HITS[_HITS_IN_CHECKPOINT:]), NOW)
        pipeline.session(BrokerSettings(broker="mqtt://localhost", topics=("metrics/#",)))
        pipeline.take(minutes(10, ["web2", "web3"]), NOW)
        for command in (
            Tick(NOW, 1.0),
            Reroute({"mqtt": "warning", "webhook": "critical"}),
            Acknowledge("mqtt", [f"{closed.id}-1"]),
            Judge(closed.id, "real"),
            NameCause(closed.id, "backup"),
            Forget("web3", NOW),
            Mute("web2", NOW + 60),
            Pause("web2", NOW, NOW + 60),
        ):
            pipeline.submit(command)
    (FOLDER / "journal-0000000000").unlink()  # so that there is nothing to fall back on


if __name__ == "__main__":
    make()
