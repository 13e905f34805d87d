"""Shards, retries and stale markers, from the request to the alert."""

import io

import numpy as np
import pytest

from sentinel.common.samples import STALE
from sentinel.ingest.assembly.gatherer import PATIENCE
from sentinel.ingest.mqtt.message import Message
from sentinel.runtime.state import SCHEMAS, State
from sentinel.store import checkpoint
from tests.support.pushing import START, Receiver
from tests.support.remote_write import series

HOST, STEP = "web1:9100", 15
LEARNED = ("value", "expected", "score", "samples")


def scrapes(count, seed=0):
    """Gauges, and a histogram. Everything is three times as large in the last five."""
    random, counts, total = np.random.default_rng(seed), np.zeros(3), 0.0
    for number in range(count):
        size, time = 3 if number >= count - 5 else 1, START + STEP * number
        counts, total = counts + random.poisson(20, 3).cumsum(), total + size * random.normal(30, 1)
        found = [(series(f"load{at}"), size * random.normal(100, 1)) for at in range(8)]
        found += [(series("wait_bucket", le=le), each) for le, each in zip(("1", "2", "+Inf"), counts, strict=True)]
        found += [(series("wait_sum"), total), (series("wait_count"), counts[-1]), (series("up"), 1.0)]
        yield [(labels, (time, value)) for labels, value in found]


def learned(receiver):
    return [receiver.series(field=field) for field in LEARNED], receiver.entity()["rows"], receiver.active


def restart(receiver):
    stream = io.BytesIO(b"".join(checkpoint.encode(receiver.state.parts())))
    receiver.state = State(checkpoint.decode(stream, SCHEMAS))
    receiver.engine = receiver.state.engine


@pytest.mark.parametrize("seed", range(3))
def test_shards_that_lag_retry_and_are_dealt_anew_give_the_verdicts_of_whole_scrapes(seed):
    whole, sharded, random = Receiver(), Receiver(), np.random.default_rng(seed)
    first, *rest = scrapes(81, seed)
    for scrape in (first, *rest):
        whole.write(scrape)
        whole.wait(STEP, 5)
    sharded.write(first)
    for at in range(0, len(rest), 4):  # the queues are emptied before they are dealt anew
        sharded.wait(3 * STEP, 5)
        owners = random.integers(3, size=len(first))
        queues = [
            [
                entry
                for scrape in rest[at : at + 4]
                for entry, owner in zip(scrape, owners, strict=True)
                if owner == shard
            ]
            for shard in range(3)
        ]
        while queues := [queue for queue in queues if queue]:
            queue, size = queues[random.integers(len(queues))], random.integers(1, 12)
            sharded.write(queue[:size])
            sharded.now += 0.2
            if random.random() > 0.2:  # or it is sent again
                del queue[:size]
            if random.random() < 0.05:
                restart(sharded)
        sharded.wait(STEP, 5)
    assert whole.active == {(HOST, "anomaly", "warning")}
    assert learned(sharded)[:2] == learned(whole)[:2] and sharded.active == whole.active
    assert sharded.fates["accepted"] == whole.fates["accepted"]
    assert set(whole.series()) == {*(f"load{at}" for at in range(8)), "up", "wait_count", "wait:mean", "wait:p95"}


def test_a_shard_that_lags_for_minutes_loses_nothing_and_holds_nothing_up():
    receiver, all_scrapes = Receiver(), [scrape[:8] for scrape in scrapes(60)][:50]
    for number, scrape in enumerate(all_scrapes):
        receiver.write(scrape if number < 10 else scrape[:4])
        if number >= 30:
            receiver.write(all_scrapes[number - 20][4:])
        receiver.wait(STEP, 5)
        assert receiver.series(field="time")["load0"] >= scrape[0][1][0] - PATIENCE
    receiver.write([entry for scrape in all_scrapes[30:] for entry in scrape[4:]])
    receiver.wait(1)
    assert (receiver.fates, receiver.events) == ({"accepted": 400}, [])


@pytest.mark.parametrize("lagging", [{8}, {10, 11}, {0, 9, 12}])
def test_a_histogram_loses_nothing_to_a_shard_that_lags(lagging):
    whole, sharded, held = Receiver(), Receiver(), []
    first, *rest = scrapes(30)
    for receiver in (whole, sharded):  # until its buckets are known, nothing says that one is missing
        receiver.write(first)
    for number, scrape in enumerate(rest):
        whole.write(scrape)
        held += [scrape[at] for at in lagging]
        sharded.write([entry for at, entry in enumerate(scrape) if at not in lagging])
        if not 5 < number < 18:
            sharded.write(held)
            held.clear()
        for receiver in (whole, sharded):
            receiver.wait(STEP, 5)
    assert [sharded.series(field=field) for field in ("samples", "value")] == [
        whole.series(field=field) for field in ("samples", "value")
    ]


def test_a_sum_that_came_before_its_buckets_does_not_stay_a_series():
    receiver = Receiver()
    for scrape in scrapes(3):
        for part in (scrape[11:], scrape[:11]):
            receiver.write(part)
            receiver.wait(5)
    assert {name for name in receiver.series() if "wait" in name} == {"wait_count", "wait:mean", "wait:p95"}
    assert set(receiver.fates) == {"accepted"}


class Target:
    def __init__(self, receiver, job="node", names=("load", "queue"), host=HOST, dropped=()):
        self.receiver, self.job, self.names, self.random = receiver, job, names, np.random.default_rng(0)
        self.host, self.dropped = host, dropped

    def send(self, **values):
        kept = {name: value for name, value in values.items() if name not in self.dropped}
        self.receiver.write([(series(name, self.host, self.job), (self.receiver.now, kept[name])) for name in kept])

    def scrape(self):
        self.send(up=1.0, scrape_samples_scraped=2.0, **{name: self.random.normal(100, 1) for name in self.names})

    def fail(self, first):
        self.send(up=0.0, scrape_samples_scraped=0.0, **dict.fromkeys(self.names if first else (), STALE))

    def remove(self):
        self.send(**dict.fromkeys(("up", "scrape_samples_scraped", *self.names), STALE))

    def go_on(self, count, act=None):
        for number in range(count):
            act(number) if act else self.scrape()
            self.receiver.wait(STEP, 5)


@pytest.fixture
def target():
    target = Target(Receiver())
    target.go_on(60)
    return target


def test_a_target_that_is_removed_alerts_nobody_and_is_watched_again_when_it_returns(target):
    target.remove()
    target.receiver.wait(1800, 10)
    assert target.receiver.events == []
    target.go_on(1)
    assert target.receiver.series(field="samples")["load"] == 61
    target.receiver.wait(600, 10)
    assert target.receiver.active == {(HOST, "silence", "critical")}


def test_a_target_that_goes_down_pages_until_it_is_back_or_removed(target):
    for ending in (target.scrape, target.remove):
        target.go_on(36, lambda number: target.fail(number == 0))
        assert target.receiver.active == {(HOST, "silence", "critical")}
        ending()
        target.receiver.wait(2)
        assert target.receiver.active == set() or ending == target.scrape
        target.go_on(15 * (ending == target.scrape))
        assert target.receiver.active == set()


@pytest.mark.parametrize("failures", [8, 16, 36])
def test_earlier_outages_of_a_target_delay_neither_the_next_page_nor_its_end(target, failures):
    for _ in range(3):
        target.go_on(failures, lambda number: target.fail(number == 0))
        target.go_on(20)
    target.go_on(25, lambda number: target.fail(number == 0))
    assert target.receiver.active == {(HOST, "silence", "critical")}
    target.go_on(4)
    assert target.receiver.active == set()


@pytest.mark.parametrize("dropped", [("up",), ("up", "scrape_samples_scraped")])
@pytest.mark.parametrize("has_other_job", [False, True])
def test_without_up_a_target_that_goes_down_pages_until_it_is_back(dropped, has_other_job):
    target = Target(Receiver(), dropped=dropped)
    other = Target(target.receiver, "app", ("requests",), HOST if has_other_job else "db1", dropped)
    target.go_on(20, lambda _: (target.scrape(), other.scrape()))
    target.go_on(28, lambda number: (target.fail(number == 0), other.scrape()))
    assert target.receiver.active == {(HOST, "silence", "critical")}
    target.go_on(6, lambda _: (target.scrape(), other.scrape()))
    assert target.receiver.active == set()


@pytest.mark.parametrize(
    ("newcomer", "comes_at", "pages"),
    [("node", None, True), ("node", -4, False), ("node", 8, False), ("other", 8, True)],
)
def test_a_target_that_is_dropped_while_it_is_down_pages_unless_it_is_replaced(newcomer, comes_at, pages):
    receiver = Receiver()
    old, peer, new = (
        Target(receiver, job, host=f"10.0.0.{at}:80") for at, job in enumerate(("node", "node", newcomer))
    )
    for number in range(-20, 28):
        old.scrape() if number < 0 else old.fail(number == 0) if number < 2 else number == 2 and old.remove()
        peer.scrape()
        if comes_at is not None and number >= comes_at:
            new.scrape()
        receiver.wait(STEP, 5)
    assert receiver.active == ({(old.host, "silence", "critical")} if pages else set())


@pytest.mark.parametrize("was_down", [False, True])
def test_one_of_two_jobs_that_is_dropped_pages_if_it_was_down(target, was_down):
    other = Target(target.receiver, "app", ("requests",))

    def both(act):
        target.scrape()
        target.receiver.now += 0.5
        act()
        target.receiver.now -= 0.5

    for act in (*[other.scrape] * 5, *[lambda: other.fail(True)] * was_down, other.remove):
        target.go_on(1, lambda _, act=act: both(act))
    target.go_on(28)
    assert target.receiver.active == ({(HOST, "silence", "critical")} if was_down else set())
    target.go_on(60)
    assert target.receiver.active == set()


def test_a_recording_rule_may_outlast_a_target_that_was_removed(target):
    target.go_on(3, lambda _: (target.scrape(), target.send(rule=1.0)))
    target.remove()
    target.go_on(16, lambda number: target.send(rule=1.0 if number < 15 else STALE))
    target.receiver.wait(900, 10)
    assert target.receiver.events == []


def test_one_failed_scrape_is_no_alert(target):
    target.go_on(1, lambda _: target.fail(True))
    target.go_on(10)
    assert target.receiver.events == []


def test_one_of_two_jobs_on_an_instance_pages_when_it_goes_down(target):
    other = Target(target.receiver, "app", ("requests",))

    def both(number, act):
        target.scrape()
        target.receiver.now += 0.5
        act(number)
        target.receiver.now -= 0.5

    target.go_on(5, lambda number: both(number, lambda _: other.scrape()))
    target.go_on(28, lambda number: both(number, lambda number: other.fail(number == 0)))
    assert target.receiver.active == {(HOST, "silence", "critical")}


@pytest.mark.parametrize(("marker", "alerts"), [({"queue": STALE}, set()), ({}, {(HOST, "anomaly", "warning")})])
def test_a_series_is_missed_only_if_it_stops_without_a_marker(target, marker, alerts):
    target.names = ("load",)
    target.send(up=1.0, scrape_samples_scraped=2.0, load=100.0, **marker)
    target.receiver.wait(STEP)
    target.go_on(300)
    assert target.receiver.active == alerts


def test_the_end_of_a_series_ends_its_alert(target):
    target.go_on(3, lambda _: target.send(up=1.0, scrape_samples_scraped=2.0, load=100.0, queue=900.0))
    assert target.receiver.active
    target.names = ("load",)
    target.go_on(1, lambda _: target.send(up=1.0, scrape_samples_scraped=2.0, load=100.0, queue=STALE))
    target.go_on(40)
    assert target.receiver.active == set()


def test_series_that_have_gone_are_let_go():
    receiver = Receiver()
    for hour in range(4):
        receiver.write([(series(name), (receiver.now, 1.0)) for name in (f"job{hour}", "load")])
        receiver.wait(1800, 1800)
        receiver.write([(series("load"), (receiver.now, 2.0))])
        receiver.wait(1800, 1800)
    kept = [shape.names[0] for shape in receiver.state.assembler.snapshot()[0].shapes]
    assert kept == ["load{job=node}", "job3{job=node}"]
    assert receiver.fates == {"accepted": 12}


def test_text_over_mqtt_gives_a_histogram_the_same_series():
    pushed, published = Receiver(), Receiver()
    for scrape in scrapes(3):
        pushed.write(scrape)
        pushed.wait(STEP)
        lines = []
        for labels, (time, value) in scrape:
            tags = ",".join(f'{key}="{text}"' for key, text in labels.items() if key != "__name__")
            lines.append(f"{labels['__name__']}{{{tags}}} {value} {time * 1000:.0f}")
        for entry in published.dispatcher.decode([Message("prometheus/all", "\n".join(lines).encode())], time):
            published.state.apply(entry)
    assert published.series() == pushed.series() and "wait:p95" in pushed.series()
