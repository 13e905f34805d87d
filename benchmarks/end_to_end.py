"""From Mosquitto to the verdict, at saturation and without scrapes."""

from benchmarks.figure import Figure
from benchmarks.subjects import DecodingAlone, RiverScript, Sentinel
from benchmarks.workload import WARM, WIDTH, messages_of

HOSTS = range(50)
_CASES = (  # readings a message, QoS, goal
    (1, 0, "ratio of 7 or more"),
    (1, 1, ""),
    (50, 0, "ratio of 20 or more"),
    (50, 1, ""),
)


class Load:
    """Warms a subject's models, and then keeps count of what it was sent."""

    def __init__(self, subject):
        self.subject, self.samples = subject, 0
        subject.sender.send(self.take(WARM if isinstance(subject, Sentinel) else 5, 1))
        subject.settle(self.points)

    @property
    def points(self):
        return self.samples * len(HOSTS) * WIDTH

    def take(self, readings, rounds):
        """The next messages: `rounds` from each host."""
        firsts = range(self.samples, self.samples + readings * rounds, readings)
        self.samples = firsts.stop
        return [message for first in firsts for message in messages_of(HOSTS, first, readings)]

    def speed(self, points, readings=1, qos=0):
        before = self.points
        messages = self.take(readings, max(1, points // (readings * len(HOSTS) * WIDTH)))
        return self.subject.speed(messages, self.points - before, qos)


def measure(quick):
    scale = 1 if quick else 4
    # Enough for a CPU-second or so each, since CPU time comes in hundredths.
    ours, ceiling = (_speeds(kind, 400_000 * scale, 1_500_000 * scale) for kind in (Sentinel, DecodingAlone))
    theirs = _speeds(RiverScript, 50_000 * scale, 50_000 * scale)
    for (readings, qos, goal), sentinel, river, decoding in zip(_CASES, ours, theirs, ceiling, strict=True):
        case = f"End to end, {readings} a message, QoS {qos}: points a CPU-second"
        yield Figure(case, sentinel, river, goal)
        yield Figure("The same, beside paho and decoding alone", sentinel, decoding)


def _speeds(kind, single, batched):
    with kind() as subject:
        load = Load(subject)
        return [load.speed(batched if readings > 1 else single, readings, qos) for readings, qos, _ in _CASES]
