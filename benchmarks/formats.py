"""Times the payload decoder alone, for each format: python benchmarks/formats.py"""

import json
import random
import time
from zoneinfo import ZoneInfo

import msgspec

from sentinel.ingest.decoder import Decoder
from sentinel.ingest.message import Message
from sentinel.ingest.rejections import Rejections
from sentinel.ingest.settings import IngestSettings

NOW = 1_790_000_000
HOSTS = 500
MESSAGES_A_BATCH = 250


def fields(count=20):
    """Half are whole numbers, as in a real host's metrics."""
    return {f"field_{n}": round(random.gauss(50, 10), 3) if n % 2 else random.randrange(10**9) for n in range(count)}


def own(_):
    return {"time": NOW, **fields()}


def line(host, **text):
    values = [f"{key}={value}{'i' * isinstance(value, int)}" for key, value in fields().items()]
    values += [f'{key}="{value}"' for key, value in text.items()]
    return f"app,host={host},zone=north {','.join(values)} {NOW}000000000\n"


def metric(host):
    return {"fields": fields(), "name": "app", "tags": {"host": host, "zone": "north"}, "timestamp": NOW}


def graphite(host):
    return "".join(f"{host}.app.{key} {value} {NOW}\n" for key, value in fields().items())


def prometheus(_):
    return "".join(f'# TYPE {key} gauge\n{key}{{zone="north"}} {value}\n' for key, value in fields().items())


CASES = {
    "own payload": ("metrics/{}", lambda host: json.dumps(own(host))),
    "own payload, 50 readings": ("metrics/{}", lambda host: json.dumps([own(host) for _ in range(50)])),
    "own payload, 2,000 fields": ("metrics/{}", lambda _: json.dumps(fields(2000))),
    "flat JSON": ("sensors/{}", lambda _: json.dumps(fields() | {"mode": "heat"})),
    "nested JSON": ("tele/{}/SENSOR", lambda _: json.dumps({"A": fields(10), "B": fields(10)})),
    "line protocol": ("telegraf/{}/app", line),
    "line protocol, with a string": ("telegraf/{}/app", lambda host: line(host, state="up, and well")),
    "line protocol, 50 lines": ("telegraf/{}/app", lambda host: "".join(line(host) for _ in range(50))),
    "Telegraf JSON": ("telegraf/{}/app", lambda host: json.dumps(metric(host))),
    "Telegraf JSON, 50 metrics": ("telegraf/{}/app", lambda host: json.dumps({"metrics": [metric(host)] * 50})),
    "Graphite, 20 lines": ("graphite/{}", graphite),
    "Prometheus, 20 samples": ("prometheus/{}", prometheus),
    "collectd": ("collectd/{}/memory/memory-used", lambda _: f"{NOW}.250:{random.random():.15g}\0"),
    "collectd, three values": ("collectd/{}/load/load", lambda _: f"{NOW}.250:0.8:0.6:0.5\0"),
    "bare number": ("home/{}/temperature", lambda _: f"{random.gauss(20, 2):.1f}"),
    "on/off": ("home/{}/pump", lambda _: random.choice(["ON", "OFF"])),
}


def best_cpu_seconds(work):
    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(15))


def measure(name, messages):
    decoder = Decoder(IngestSettings(), ZoneInfo("UTC"), Rejections())
    batches = [messages[at : at + MESSAGES_A_BATCH] for at in range(0, len(messages), MESSAGES_A_BATCH)]

    def decode():
        return sum(len(decoder.decode(batch, NOW).values) // 8 for batch in batches)

    start = time.process_time()
    points = decode()
    first = time.process_time() - start
    report(name, len(messages), points, best_cpu_seconds(decode), f"{first / len(messages) * 1e6:,.1f}")


def report(name, messages, points, seconds, first=""):
    print(f"{name:32}{seconds / messages * 1e6:14,.1f}{points / seconds:22,.0f}{first:>24}")


def main():
    random.seed(1)
    print(f"{'':32}{'µs a message':>14}{'points a CPU-second':>22}{'µs for a new topic':>24}")
    payloads = [json.dumps(own(None)).encode() for _ in range(HOSTS)]
    parse = msgspec.json.Decoder(dict[str, float]).decode
    report("msgspec alone, own payload", HOSTS, 20 * HOSTS, best_cpu_seconds(lambda: all(map(parse, payloads))))
    for name, (topic, payload) in CASES.items():
        hosts = [f"web{n}" for n in range(HOSTS if len(payload("web")) < 5000 else HOSTS // 10)]
        measure(name, [Message(topic.format(host), payload(host).encode()) for host in hosts])


if __name__ == "__main__":
    main()
