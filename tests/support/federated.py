"""The messages and settings from which version 0.1.0 made `state-1-labels`.

It took web1's first `IN_CHECKPOINT` minutes, whose incident was called normal and given a cause, and muted web1. After
the checkpoint it took the rest of `KEPT` minutes, and all of those of web2 and of the Graphite hosts.
"""

import random

START = 1_767_571_200
IN_CHECKPOINT, KEPT = 500, 510
INCIDENT = range(400, 410)
NOW = START + 60.0 * KEPT
SETTINGS = """
[[detection.rule]]
series = "cpu{hall=2,job=nodes,team=infra}"
min_deviation = 7

[[detection.derived]]
name = "sum"
formula = '"memory{hall=2,job=nodes,team=infra}" + 1'

[[model]]
name = "memory"
kind = "linear"
inputs = ["cpu{hall=2,job=nodes,team=infra}"]
target = "memory{hall=2,job=nodes,team=infra}"
"""


def scrapes(host, minutes):
    """The topic and the payload of each."""
    for minute in minutes:
        noise = random.Random(minute)
        values = {"cpu": noise.uniform(39, 41) + 500 * (minute in INCIDENT), "memory": noise.uniform(59, 61)}
        lines = [
            f'{name}{{instance="{host}",job="{job}",team="infra",hall="2"}} {value} {START + 60 * minute}000'
            for job, of_job in (("nodes", values | {"go_goroutines": 8, "up": 1}), ("probe", {"up": 0}))
            for name, value in of_job.items()
        ]
        yield "federate", "\n".join(lines).encode()


def graphite(minutes):
    for minute in minutes:
        for path in ("prod.db1.mem.used", "prod.db2.mem.used", "db3.cpu0.cpu.usage_idle"):
            yield "graphite", f"{path} {minute % 7} {START + 60 * minute}".encode()
