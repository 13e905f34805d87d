"""Devices that version 0.1 named otherwise. It stored testdata/state-1-devices after the first `KEPT` minutes."""

import json
import random

START, KEPT = 1_767_571_200, 400


def messages_of(minute, soc=70):
    """Topics and payloads."""
    noise = random.Random(minute)

    def about(level):
        return level + noise.uniform(-1, 1)

    bodies = {
        "N/aabbcc/system/0/Dc/Battery/Soc": {"value": about(soc)},
        "N/aabbcc/system/0/Dc/Battery/Voltage": {"value": about(52)},
        "INV/status/serial_number/value": 12345678901234,
        "plug1/status/switch:0": {"id": 0, "apower": about(40)},
        "sensors/shed": {"t": about(11), "seq": minute, "probes": [{"name": "floor", "t": about(5)}]},
        "frigate/events": {"score": about(80)},
    }
    return [(topic, json.dumps(body).encode()) for topic, body in bodies.items()]
