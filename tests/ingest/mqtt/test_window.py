import time
from contextlib import closing

import pytest

from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Session, Subscriber
from sentinel.ingest.mqtt.window import Window
from tests.support.listening import publish, receive_backlog, until_subscribed


def simulate(limit, burst, gap, seconds=20):
    """A broker gets `burst` messages every `gap` ms. Returns the syncs a second, and the longest wait in its queue."""
    window, queue, owed, syncs, longest = Window(), [], 0, 0, 0
    for ms in range(1000 * seconds):
        queue += [ms] * (burst * (ms % gap == 0))
        if owed and not window.patience(ms / 1000):
            owed, syncs = 0, syncs + 1
        window.note(owed, ms / 1000)
        sent, queue = queue[: limit - owed], queue[limit - owed :]
        owed, longest = owed + len(sent), max(longest, ms - (sent or queue or [ms])[0])
        window.note(owed, ms / 1000)
    return syncs / seconds, longest / 1000


@pytest.mark.parametrize(("burst", "gap"), [(1, 2), (10, 20), (20, 40)])
def test_a_wide_window_takes_few_syncs(burst, gap):
    syncs, longest = simulate(4000, burst, gap)
    assert 2 <= syncs + 0.2 < 3 and longest == 0


@pytest.mark.parametrize("limit", [1, 10, 32, 100])
def test_a_narrow_window_holds_no_message_up_for_long(limit):
    assert simulate(limit, 1, 2)[1] <= 0.06


def test_what_is_held_back_comes_again(mosquitto):
    settings, session = BrokerSettings(broker=mosquitto.url), Session("held", ("#",))
    payloads, heard = [b"%d" % number for number in range(30)], []
    with closing(Subscriber(settings, session)) as subscriber:
        until_subscribed(subscriber)
        publish(settings, payloads)
        while len(heard) < len(payloads):
            heard += subscriber.poll(1, acknowledge=False)
        time.sleep(subscriber.patience)
        assert not subscriber.poll(0, acknowledge=False)
        assert subscriber.owes_acknowledgements and not subscriber.patience
    with closing(Subscriber(settings, session)) as subscriber:
        receive_backlog(subscriber, payloads)
