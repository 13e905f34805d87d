"""A short, seeded stream with an incident in it, and a pipeline on a state folder to take it."""

import json
import random
import time
from contextlib import closing, contextmanager

import msgspec

from sentinel.config import Settings
from sentinel.engine.snapshot import take_snapshot
from sentinel.ingest.mqtt.message import Message
from sentinel.runtime.pipeline import Pipeline
from sentinel.store.settings import StateSettings
from sentinel.store.store import Store

START = 1_767_571_200
WARM = 400  # minutes


def lately():
    """A start from which the stream is recent, since nobody is notified of what old history holds."""
    return int(time.time()) - 20 * 3600


def minutes(count, hosts=("web1", "web2"), broken=(), start=START):
    """A message a minute from each host. In the `broken` minutes, the first host's CPU is far too high."""
    noise, messages = random.Random(1), []
    for minute in range(count):
        for host in hosts:
            cpu = noise.uniform(39, 41) + 500 * (minute in broken and host == hosts[0])
            reading = {"time": start + 60 * minute, "cpu": cpu, "memory": noise.uniform(59, 61)}
            messages.append(Message(f"metrics/{host}", json.dumps(reading).encode()))
    return messages


@contextmanager
def opened(folder, settings=None, **state):
    """A pipeline and its store. Leaving takes no checkpoint, so it is like a crash."""
    settings = msgspec.structs.replace(settings or Settings(), state=StateSettings(folder=str(folder), **state))
    with closing(Store(settings.state)) as store:
        yield Pipeline(settings, store), store


def learned(pipeline):
    """Every bit of the engine but the clock, which notes restarts."""
    with pipeline.reading() as engine:
        saved, arrays = take_snapshot(engine)
        data = msgspec.to_builtins(saved) | {"clock": saved.clock.listened}
        del data["book"]["now"]
        return data, {name: array.tobytes() for name, array in arrays.items()}


def points(pipeline):
    with pipeline.reading() as engine:
        return int(engine.fates[0])
