"""Drives a subscriber from a test's own thread."""

import time

from sentinel.ingest.mqtt.publisher import Publisher


def poll_until(subscriber, condition, timeout=30):
    """Returns the payloads that came meanwhile. `condition` is given those so far."""
    deadline, payloads = time.monotonic() + timeout, []
    while not condition(payloads):
        assert time.monotonic() < deadline, f"{len(payloads)} messages, and: {subscriber.problem}"
        payloads += [message.payload for message in subscriber.poll(0.05)]
    return payloads


def until_subscribed(subscriber):
    return poll_until(subscriber, lambda _: subscriber.problem is None)


def until_told(subscriber, words):
    return poll_until(subscriber, lambda _: words in (subscriber.problem or ""))


def receive(subscriber, count):
    return poll_until(subscriber, lambda payloads: len(payloads) >= count)


def receive_topics(subscriber, count):
    deadline, topics = time.monotonic() + 30, []
    while len(topics) < count and time.monotonic() < deadline:
        topics += [message.topic for message in subscriber.poll(0.05)]
    return topics


def receive_backlog(subscriber, payloads):
    """These must come in order and marked as having waited, and then the marking must end."""
    marked = []
    while len(marked) < len(payloads):
        marked += [(message.payload, subscriber.catching_up) for message in subscriber.poll(1)]
    assert marked == [(payload, True) for payload in payloads]
    poll_until(subscriber, lambda _: not subscriber.catching_up)


def publish(settings, payloads, topic="t"):
    with Publisher(settings) as publisher:
        for payload in payloads:
            publisher.send(topic, payload)
