"""points a CPU-second from Mosquitto to the verdict"""

from benchmarks.figure import Figure, times
from benchmarks.load import Load
from benchmarks.subjects import DecodingAlone, RiverScript, Sentinel

_CASES = {"One reading": 1, "50 readings": 50}
_GOAL = times(25)


def measure(quick):
    scale = 1 if quick else 3
    # Enough for a CPU-second or so each, since CPU time comes in hundredths.
    ours, ceiling = (_speeds(kind, 400_000 * scale, 1_000_000 * scale) for kind in (Sentinel, DecodingAlone))
    theirs = _speeds(RiverScript, 20_000 * scale, 50_000)
    for name, sentinel, river, decoding in zip(_CASES, ours, theirs, ceiling, strict=True):
        yield Figure(f"{name} of 20 fields a message, QoS 0, beside the river script", sentinel[0], river[0], _GOAL)
        yield Figure("The same at QoS 1", sentinel[1], river[1], _GOAL)
        yield Figure("The same at QoS 0 / 1, beside paho and decoding alone", sentinel, decoding)


def _speeds(kind, single, batched):
    with kind() as subject:
        load = Load(subject)
        return [
            [load.speed(batched if count > 1 else single, count, qos) for qos in (0, 1)] for count in _CASES.values()
        ]
