"""Two of Prometheus's series never become one, in the ways in which it is usually set up."""

import pytest

from sentinel.common.samples import STALE
from tests.support.pushing import Receiver
from tests.support.remote_write import series

STEP, ROUNDS = 30, 12
ALWAYS, EARLY, LATE = range(ROUNDS), range(5), range(7, ROUNDS)


def rule(name, **labels):
    return {"__name__": name} | labels


def of_the_cluster(name, pod):
    return series(name, "10.0.0.9:8080", "kube-state-metrics", namespace="shop", pod=pod)


def probe(name, target, **labels):
    return series(name, "blackbox:9115", "probes", target=target, **labels)


# Each series' labels, the rounds in which it reports, and how many seconds into each.
SETUPS = {
    "kube-state-metrics, where one pod after another waits": [
        (series("up", "10.0.0.9:8080", "kube-state-metrics", namespace="system", pod="exporter"), ALWAYS, 0),
        *((of_the_cluster("kube_pod_ready", pod), ALWAYS, 0) for pod in "ab"),
        (of_the_cluster("kube_pod_waiting", "a"), EARLY, 0),
        (of_the_cluster("kube_pod_waiting", "b"), LATE, 0),
    ],
    "cAdvisor, which dates each container, and only some have an app": [
        (series("up"), ALWAYS, 0),
        (series("container_memory"), ALWAYS, 3),
        (series("container_memory", app="shop"), range(4, ROUNDS), 11),
    ],
    "the same, where the one with an app comes first": [
        (series("container_memory", app="shop"), ALWAYS, 3),
        (series("container_memory"), range(4, ROUNDS), 11),
    ],
    "the blackbox exporter as the instance": [
        (probe(name, target), rounds, offset)
        for target, rounds, offset in (("a", ALWAYS, 0), ("b", range(3, ROUNDS), 9), ("c", LATE, 20))
        for name in ("probe_success", "up")
    ],
    "a Pushgateway, where one job's group is deleted before the next is pushed": [
        (rule("batch_seconds", job="backup"), EARLY, 0),
        (rule("batch_seconds", job="export"), LATE, 0),
    ],
    "a pair of servers": [
        (series(name, prometheus_replica=replica), rounds, offset)
        for replica, rounds, offset in (("0", ALWAYS, 0), ("1", range(3, ROUNDS), 13))
        for name in ("load", "up")
    ],
    "a pair of which only one names itself": [
        (series(name, **labels), rounds, offset)
        for labels, rounds, offset in (({}, ALWAYS, 0), ({"replica": "b"}, range(3, ROUNDS), 13))
        for name in ("load", "up")
    ],
    "recording rules in two groups": [
        (rule("errors:rate5m", job="shop"), ALWAYS, 0),
        (rule("errors:rate5m", job="shop", env="test"), range(3, ROUNDS), 17),
        (rule("errors:rate5m", service="pay"), range(2, ROUNDS), 5),
        (rule("errors:rate5m"), range(5, ROUNDS), 23),
    ],
}


@pytest.mark.parametrize("setup", SETUPS)
def test_each_series_stays_its_own(setup):
    receiver, sources = Receiver(), SETUPS[setup]
    for second in range(STEP * ROUNDS):
        number, offset = divmod(second, STEP)
        due = [
            (labels, (receiver.now, at + 1.0 if number in rounds else STALE))
            for at, (labels, rounds, own) in enumerate(sources)
            if own == offset and rounds.start <= number <= rounds.stop
        ]
        if due:
            receiver.write(due)
        receiver.wait(1)
    receiver.wait(20)
    (entity,) = receiver.engine.entity_names
    readings, samples = (receiver.series(entity, field) for field in ("reading", "samples"))
    assert sorted(readings.values()) == [at + 1.0 for at in range(len(sources))]
    for name, reading in readings.items():  # a newcomer's first sample is in doubt
        assert len(sources[int(reading) - 1][1]) - samples[name] in (0, 1), name
