"""What a receiver will not take costs no other page."""

import pytest

from sentinel.config import Settings
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Subscriber
from sentinel.notify import delivery_worker
from sentinel.runtime.pipeline import Pipeline
from tests.support.listening import receive, until_subscribed
from tests.support.notifying import metric, report
from tests.support.programs import Mosquitto, wait_for

HUGE = "too hot " * 2000


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(delivery_worker, "_POLL", 0.01)
    monkeypatch.setattr(delivery_worker, "_FIRST_RETRY", 0.001)


def with_pages(**summaries):
    pipeline = Pipeline(Settings())
    for number, (entity, summary) in enumerate(summaries.items()):
        report(pipeline, entity, summary, at=1e4 * (number + 1))
    return pipeline


def test_a_proxys_size_limit_costs_only_the_alert_that_is_over_it(notifying, hook):
    def times_told(entity):
        return sum(one["labels"]["entity"] == entity for body in hook.accepted for one in body)

    hook.most_bytes = len(HUGE)
    text = f'[[notify.alertmanager]]\nurl = "{hook.url}"\nresend_seconds = 0.1'
    with notifying(text, with_pages(before="hot", huge=HUGE, after="hot")) as (pipeline, notifier):
        notifier.attach(with_pages(elsewhere="hot"))
        wait_for(lambda: min(map(times_told, ("before", "after", "elsewhere"))) >= 3, timeout=20)
        assert metric(notifier, "notifications_dropped_total") == 1
        assert metric(notifier, "notification_healthy") == 0
        report(pipeline, "huge", "hot", at=2e4)
        wait_for(lambda: times_told("huge") and metric(notifier, "notification_healthy"))


def test_a_message_over_the_brokers_size_limit_makes_way(notifying, tmp_path):
    with Mosquitto(tmp_path, f"allow_anonymous true\nmax_packet_size {len(HUGE)}") as broker:
        listener = Subscriber(BrokerSettings(broker=broker.url, topics=("sentinel/alerts",)), None, 1 << 20, None)
        until_subscribed(listener)
        text = f'[mqtt]\nbroker = "{broker.url}"\n[[notify.mqtt]]'
        with notifying(text, with_pages(huge=HUGE, after="hot")) as (_, notifier):
            wait_for(lambda: metric(notifier, "notifications_waiting") == 0, timeout=20)
            assert b'"entity":"after"' in receive(listener, 1)[0]
            assert metric(notifier, "notifications_dropped_total") == 1
        listener.close(acknowledge=True)


def test_a_receiver_that_fails_now_and_then_is_not_tried_ever_more_rarely(notifying, hook):
    hook.statuses = [503, 200] * 20  # twenty doublings would take a quarter of an hour
    pages = with_pages(**{f"oven{number}": "hot" for number in range(20)})
    with notifying(f'[[notify.webhook]]\nurl = "{hook.url}"', pages):
        assert len(hook.changes(20)) == 20
