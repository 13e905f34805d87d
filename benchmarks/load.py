"""A fleet that sends Sentinel's own payload to a subject."""

import multiprocessing
import time
from contextlib import contextmanager

from benchmarks.subjects import Sentinel
from benchmarks.workload import WARM, WIDTH, Sender, messages_of, packets_of

_POINTS_AT_ONCE, _MESSAGES_AT_ONCE = 20_000_000, 250_000  # that may wait in the broker
_POINTS_A_MESSAGE = 20_000
_BURSTS_A_SECOND = 200


class Load:
    """Warms a subject's models, and then keeps count of what it was sent."""

    def __init__(self, subject, series=1000, width=WIDTH):
        self.subject, self.width, self.hosts = subject, width, range(0)
        self.samples, self.points = WARM, 0
        self.grow(series, WARM if isinstance(subject, Sentinel) else 2)

    @property
    def series(self):
        return len(self.hosts) * self.width

    def grow(self, series, samples=WARM):
        """Add hosts, each with its latest samples. Returns the CPU-seconds that they took."""
        new, readings = range(len(self.hosts), series // self.width), min(samples, _POINTS_A_MESSAGE // self.width)
        step = min(_POINTS_AT_ONCE // (samples * self.width), _MESSAGES_AT_ONCE)
        began = ended = self.subject.cpu_seconds()
        for at in range(0, len(new), step):
            some = new[at : at + step]
            for first in range(self.samples - samples, self.samples, readings):
                self.subject.sender.send(messages_of(some, first, min(readings, self.samples - first), self.width))
            self.points += len(some) * samples * self.width
            ended = self.subject.settle(self.points)
        self.hosts = range(new.stop)
        return ended - began

    def take(self, readings, rounds):
        """The next messages: `rounds` from each host."""
        firsts = range(self.samples, self.samples + readings * rounds, readings)
        self.samples = firsts.stop
        self.points += readings * rounds * self.series
        return [message for first in firsts for message in messages_of(self.hosts, first, readings, self.width)]

    def speed(self, points, readings=1, qos=0):
        before = self.points
        messages = self.take(readings, max(1, points // (readings * self.series)))
        return self.subject.speed(messages, self.points - before, qos)

    @contextmanager
    def steadily(self, rate, seconds):
        """So many messages a second, from a process of their own that lives while they last."""
        messages, size = self.take(1, int(rate * seconds / len(self.hosts))), max(1, int(rate / _BURSTS_A_SECOND))
        bursts = [packets_of(messages[at : at + size]) for at in range(0, len(messages), size)]
        arguments = (self.subject.broker.port, bursts, seconds)
        publisher = multiprocessing.get_context("fork").Process(target=_publish, args=arguments, daemon=True)
        publisher.start()
        yield publisher
        publisher.join()


def _publish(port, bursts, seconds):
    sender, began = Sender(port), time.monotonic()
    for number, burst in enumerate(bursts):
        time.sleep(max(0, began + number * seconds / len(bursts) - time.monotonic()))
        sender.send_packets(burst)
