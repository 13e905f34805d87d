"""What real agents send, from Mosquitto to the verdict, beside the own payload and beside paho alone."""

import statistics

import msgspec

from benchmarks.figure import Figure
from benchmarks.subjects import ReceivingAlone, Sentinel
from benchmarks.workload import WARM, WIDTH, names_of, times_of, values_of

_HOSTS = 50
_TURNS = 3  # the formats take turns, so that the machine's moods fall on all alike


def own(host, time, fields):
    return [(f"metrics/own-{host}", msgspec.json.encode({"time": time, **fields}))]


def line_protocol(host, time, fields):
    values = ",".join(f"{key}={value}{'i' * isinstance(value, int)}" for key, value in fields.items())
    return [(f"telegraf/line-{host}/app", f"app,host=line-{host},zone=north {values} {time}000000000\n")]


def telegraf_json(host, time, fields):
    metric = {"fields": fields, "name": "app", "tags": {"host": f"json-{host}", "zone": "north"}, "timestamp": time}
    return [(f"telegraf/json-{host}/app", msgspec.json.encode(metric))]


def collectd(host, time, fields):
    return [(f"collectd/node-{host}/app/gauge-{key}", f"{time}.250:{value}\0") for key, value in fields.items()]


def bare(host, _, fields):
    return [(f"home/room-{host}/{key}", str(value)) for key, value in fields.items()]


def measure(quick):
    samples = 500 if quick else 2000  # enough for a third of a CPU-second or more, since that comes in hundredths
    with Sentinel() as sentinel:
        ours, line, json = _speeds(sentinel, (own, line_protocol, telegraf_json), samples)
        one_value = _speeds(sentinel, (collectd, bare), samples // 10)
    for name, speed in (("Line protocol", line), ("Telegraf JSON", json)):
        yield Figure(f"{name}, beside the own payload: points a CPU-second", speed, ours, "ratio of 0.5 or more")
    with ReceivingAlone() as paho:
        for name, write, speed in zip(("collectd", "Bare numbers"), (collectd, bare), one_value, strict=True):
            empty = paho.speed(*_messages(write, 0, samples // 10))
            yield Figure(f"{name}, beside paho alone: messages a CPU-second", speed, empty, "ratio of 0.6 or more")


def _speeds(subject, writers, samples):
    for write in writers:
        subject.speed(*_messages(write, 0, WARM))
    firsts = range(WARM, WARM + _TURNS * samples, samples)
    turns = [[subject.speed(*_messages(write, first, samples)) for write in writers] for first in firsts]
    return [statistics.median(speeds) for speeds in zip(*turns, strict=True)]


def _messages(write, first, count):
    """The messages and the number of their points. Half of the fields are whole numbers, as on a real host."""
    times, names, messages = times_of(first, count), names_of(WIDTH), []
    for time, rows in zip(times.astype(int).tolist(), values_of(times, _HOSTS).swapaxes(0, 1).tolist(), strict=True):
        for host, row in enumerate(rows):
            row[::2] = [round(value * 1000) for value in row[::2]]
            messages += write(host, time, dict(zip(names, row, strict=True)))
    return messages, count * _HOSTS * WIDTH
