"""points a CPU-second from Mosquitto to the verdict, at QoS 0 / 1"""

import msgspec

from benchmarks.figure import Figure, times
from benchmarks.subjects import ReceivingAlone, Sentinel
from benchmarks.workload import WARM, WIDTH, names_of, times_of, values_of

_HOSTS = 50
_QOS = (0, 1)


def own(host, time, fields):
    return [(f"metrics/own-{host}", msgspec.json.encode({"time": time, **fields}))]


def line_protocol(host, time, fields):
    values = ",".join(f"{key}={value}{'i' * isinstance(value, int)}" for key, value in fields.items())
    return [(f"telegraf/line-{host}/app", f"app,host=line-{host},zone=north {values} {time}000000000\n")]


def telegraf_json(host, time, fields):
    metric = {"fields": fields, "name": "app", "tags": {"host": f"json-{host}", "zone": "north"}, "timestamp": time}
    return [(f"telegraf/json-{host}/app", msgspec.json.encode(metric))]


def nested_json(host, time, fields):
    items = list(fields.items())
    body = {"time": time, "mode": "heat", "A": dict(items[::2]), "B": dict(items[1::2])}
    return [(f"tele/plug-{host}/SENSOR", msgspec.json.encode(body))]


def graphite(host, time, fields):
    return [(f"graphite/box{host}", "".join(f"box{host}.app.{key} {value} {time}\n" for key, value in fields.items()))]


def prometheus(host, time, fields):
    lines = (f'# TYPE {key} gauge\n{key}{{zone="north"}} {value} {time}000\n' for key, value in fields.items())
    return [(f"prometheus/job-{host}", "".join(lines))]


def collectd(host, time, fields):
    return [(f"collectd/node-{host}/app/gauge-{key}", f"{time}.250:{value}\0") for key, value in fields.items()]


def bare(host, _, fields):
    return [(f"home/room-{host}/{key}", str(value)) for key, value in fields.items()]


_OF_20_VALUES = (
    ("Line protocol", line_protocol, times(0.5)),
    ("Telegraf JSON", telegraf_json, times(0.5)),
    ("Nested JSON", nested_json, None),
    ("Graphite", graphite, times(0.33)),
    ("Prometheus text", prometheus, times(0.33)),
)
_OF_ONE_VALUE = (("collectd", collectd), ("Bare numbers", bare))


def measure(quick):
    samples = 200 if quick else 2400  # enough for half a CPU-second, since that comes in hundredths
    with Sentinel() as sentinel, ReceivingAlone() as paho:
        ours = _speeds(sentinel, own, samples)
        for name, write, goal in _OF_20_VALUES:
            yield Figure(f"{name}, beside the own payload", _speeds(sentinel, write, samples), ours, goal)
        for name, write in _OF_ONE_VALUE:
            empty = [paho.speed(*_messages(write, 0, samples // 12), qos) for qos in _QOS]
            speeds = _speeds(sentinel, write, samples // 12)
            yield Figure(f"{name}, one value a message, beside paho alone", speeds, empty, times(0.6))


def _speeds(sentinel, write, samples):
    sentinel.speed(*_messages(write, 0, WARM))
    return [sentinel.speed(*_messages(write, WARM + qos * samples, samples), qos) for qos in _QOS]


def _messages(write, first, count):
    """The messages and the number of their points. Half of the fields are whole numbers, as on a real host."""
    moments, names, messages = times_of(first, count), names_of(WIDTH), []
    tables = values_of(moments, _HOSTS).swapaxes(0, 1).tolist()
    for time, rows in zip(moments.astype(int).tolist(), tables, strict=True):
        for host, row in enumerate(rows):
            row[::2] = [round(value * 1000) for value in row[::2]]
            messages += write(host, time, dict(zip(names, row, strict=True)))
    return messages, count * _HOSTS * WIDTH
