"""Sparkplug B messages of one node and its devices, which another library has encoded."""

import json
from pathlib import Path

from sentinel.ingest.mqtt.message import Message

T = 1_790_000_000  # of the first births
_RECORDED = json.loads((Path(__file__).parents[1] / "testdata/sparkplug/payloads.json").read_text())
PAYLOADS = {name: bytes.fromhex(text) for name, text in _RECORDED.items()}


def message(name, device="pump", node="edge"):
    kind = "BIRTH" if "birth" in name else "DEATH" if "death" in name else "DATA"
    topic = f"N{kind}/{node}" if name.startswith("node") else f"D{kind}/{node}/{device}"
    return Message(f"spBv1.0/plant/{topic}", PAYLOADS[name])


BIRTHS = [message("node birth 1"), message("device birth"), message("device birth", "fan")]
