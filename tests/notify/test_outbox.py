import random

import pytest

from sentinel.engine.alerts.alert import FLEET
from sentinel.engine.alerts.store import AlertStore
from sentinel.notify import outbox as module
from sentinel.notify.outbox import AT_ONCE, Acknowledge, Outbox, Reroute

BOTH = Reroute({"all": "warning", "pages": "critical"})


class Office:
    """A real alert store, whose events go to an outbox."""

    def __init__(self):
        self.alerts, self.outbox = AlertStore(), Outbox()
        self.outbox.reroute(BOTH, [])

    def post(self):
        events, self.alerts.events = self.alerts.events, []
        self.outbox.post(events)

    def open(self, entity, time=0.0, pages=False):
        self.alerts.fire(entity, "anomaly", time, 20, summary="off")
        if pages:
            self.escalate(entity)
        self.post()

    def escalate(self, entity):
        self.alerts.escalate(self.alerts.find(entity, "anomaly"), 0.0)
        self.post()

    def revise(self, entity, **changes):
        self.alerts.revise(self.alerts.find(entity, "anomaly"), **changes)
        self.post()

    def close(self, entity):
        self.alerts.close(entity, "anomaly", 0.0)
        self.post()

    def take(self, name):
        notifications = list(self.outbox.queues[name].waiting.values())
        self.outbox.acknowledge(Acknowledge(name, [notification.id for notification in notifications]))
        return notifications

    def heard(self, name):
        return [(notification.change, notification.alert.entity) for notification in self.take(name)]


def test_each_destination_hears_of_the_changes_at_its_severity():
    office = Office()
    office.open("web")
    office.revise("web", summary="worse")
    office.escalate("web")
    office.revise("web", severity="warning")  # as a mute does
    office.escalate("web")
    office.close("web")
    office.alerts.revise(office.alerts.closed[0], feedback="real")
    office.post()
    everything = office.take("all")
    assert [each.change for each in everything] == ["opened", "escalated", "downgraded", "escalated", "resolved"]
    assert len({notification.id for notification in everything}) == 5
    assert [change for change, _ in office.heard("pages")] == ["opened", "resolved", "opened", "resolved"]
    assert not any(queue.notified or queue.waiting for queue in office.outbox.queues.values())


def test_an_incident_pages_once_and_a_straggler_is_then_on_its_own():
    office, hosts = Office(), [f"web{number}" for number in range(20)]
    for host in hosts:
        office.open(host)
    for host in hosts:
        office.escalate(host)
    assert office.heard("pages") == [("opened", FLEET)]
    before_it_formed = [("opened", host) for host in hosts[:4]]
    assert office.heard("all") == [*before_it_formed, ("opened", FLEET), ("escalated", FLEET)]
    for host in hosts[:18]:
        office.close(host)
    assert office.heard("pages") == [("resolved", FLEET), ("opened", "web18"), ("opened", "web19")]
    assert [entity for change, entity in office.heard("all") if change == "resolved"] == [*hosts[:4], FLEET]


@pytest.mark.parametrize(("kind", "grace"), [("silence", 300), ("model", 8), ("exhaustion", 8), ("peer", 8)])
def test_the_last_to_recover_from_an_incident_page_only_if_they_stay_behind(kind, grace):
    office, hosts = Office(), [f"web{number}" for number in range(20)]
    for host in hosts:
        office.alerts.escalate(office.alerts.fire(host, kind, 0.0, 20), 0.0)
    office.post()
    office.take("pages")
    for host in hosts[:19]:
        office.alerts.close(host, kind, 0.0)
        office.post()
    assert not [entity for change, entity in office.heard("pages") if change == "opened"]
    office.alerts.advance(grace)
    office.post()
    assert office.heard("pages") == [("opened", "web19")]


def test_alerts_that_open_at_one_stroke_are_one_notice():
    office = Office()
    for number in range(1000):
        office.alerts.fire(f"web{number}", "silence", 0.0, 1000)
    office.post()
    assert office.heard("all") == [("opened", FLEET)]


def test_rerouting_catches_up_with_the_book_and_repeats_nothing():
    office = Office()
    office.open("gone")
    office.open("kept")
    office.take("all")
    office.alerts.close("gone", "anomaly", 1.0)  # as in a warm start, whose events nobody sees
    office.alerts.fire("new", "anomaly", 9999.0, 20)
    office.outbox.reroute(Reroute({"all": "warning", "later": "warning"}), office.alerts.active())
    assert office.heard("all") == [("resolved", "gone"), ("opened", "new")]
    assert office.heard("later") == [("opened", "kept"), ("opened", "new")]
    assert "pages" not in office.outbox.queues


def route(**fingerprints):
    return Reroute(dict.fromkeys(fingerprints, "warning"), fingerprints)


@pytest.mark.parametrize("seed", range(10))
def test_each_receiver_hears_everything_once_however_the_names_are_shuffled(seed):
    chance, office, opened = random.Random(seed), Office(), []
    heard = {f"webhook:{number}": [] for number in range(3)}

    def rename():
        names = dict(zip(chance.sample("abcde", 3), chance.sample(list(heard), 3), strict=True))
        office.outbox.reroute(route(**names), office.alerts.active())
        return names

    names = rename()
    for number in range(100):
        office.open(f"e{number}", 1000.0 * number)
        opened.append(f"e{number}")
        name, address = chance.choice(list(names.items()))
        sent = office.outbox.queue_of(name, address).oldest()[: chance.randrange(4)]
        heard[address] += [each.alert.entity for each in sent]
        names = rename()  # while the request is under way
        office.outbox.acknowledge(Acknowledge(name, [each.id for each in sent], address))
    for name, address in names.items():
        assert heard[address] + [entity for _, entity in office.heard(name)] == opened


def test_a_replacement_gets_what_waited_and_is_told_of_what_is_open():
    office = Office()
    office.open("heard")
    office.take("all")
    office.open("unheard", 1000.0)
    office.open("brief", 2000.0)
    office.close("brief")
    for new in (
        route(first="webhook:1"),
        route(other="mqtt:2", second="webhook:3"),
    ):  # at first, none had a fingerprint
        office.outbox.reroute(new, office.alerts.active())
    still_open = [("opened", "heard"), ("opened", "unheard")]
    assert office.heard("second") == [("opened", "brief"), ("resolved", "brief"), *still_open]
    assert office.heard("other") == still_open


def test_the_receipt_of_a_removed_destination_is_not_taken_for_its_neighbours():
    office = Office()
    office.outbox.reroute(route(one="webhook:1", two="webhook:2"), [])
    office.open("web")
    [sent] = office.outbox.queue_of("one", "webhook:1").oldest()
    assert office.outbox.queue_of("one", "webhook:2") is None
    office.outbox.reroute(route(one="webhook:2"), office.alerts.active())
    office.outbox.acknowledge(Acknowledge("one", [sent.id], "webhook:1"))
    assert office.heard("one") == [("opened", "web")]


def test_a_full_outbox_sheds_finished_warnings_and_keeps_what_matters():
    office = Office()
    office.open("heard", -9000.0)
    office.take("all")
    for number in range(12_000):
        office.open(f"e{number}", 1000.0 * number, pages=number == 200)
        if number == 250:
            office.close("heard")
        if number != 300:
            office.close(f"e{number}")
        assert len(office.outbox.queues["all"].waiting) <= module.MOST_WAITING
    queue, heard = office.outbox.queues["all"], office.heard("all")
    assert heard[:AT_ONCE] == [(change, f"e{n}") for n in range(AT_ONCE // 2) for change in ("opened", "resolved")]
    assert {("resolved", "heard"), ("escalated", "e200"), ("opened", "e300"), ("opened", "e11999")} <= set(heard)
    assert 1 + len(heard) + queue.dropped == queue.queued


@pytest.mark.parametrize("seed", range(10))
def test_whatever_happens_a_receiver_ends_up_knowing_what_pages(seed, monkeypatch):
    for name, small in (("MOST_WAITING", 12), ("_TRIM_EVERY", 2), ("AT_ONCE", 2)):
        monkeypatch.setattr(module, name, small)
    chance, office, time = random.Random(seed), Office(), 0.0
    believed = {"all": {}, "pages": {}}

    def deliver(name):
        for notification in office.take(name):
            assert believed[name].pop(notification.alert.id, None) == notification.was
            if notification.change != "resolved":
                believed[name][notification.alert.id] = notification.alert.severity
        paging = {alert.grew_from or alert.id for alert in office.alerts.active() if alert.severity == "critical"}
        assert {alert for alert, severity in believed[name].items() if severity == "critical"} == paging
        assert believed[name].keys() <= {
            name for alert in office.alerts.active() for name in (alert.id, alert.grew_from)
        }

    for _ in range(2000):
        entity, time = f"web{chance.randrange(12)}", time + chance.expovariate(1 / 40)
        if not office.alerts.find(entity, "anomaly"):
            office.open(entity, time)
        elif chance.random() < 0.15:
            office.revise(entity, severity="warning")
        else:
            chance.choice([office.close, office.close, office.escalate])(entity)
        if chance.random() < 0.03:
            deliver(chance.choice(list(believed)))
    assert office.alerts.opened_total["fleet"] and office.outbox.queues["all"].dropped


def test_a_page_that_a_former_address_has_taken_does_not_count_at_the_new_one():
    office = Office()
    office.outbox.reroute(Reroute({"pages": "critical"}, {"pages": "alertmanager:old"}), [])
    office.open("oven", pages=True)
    [page] = office.alerts.active()
    taken = Acknowledge("pages", [], "alertmanager:old", pages_taken=[page.id])
    office.outbox.acknowledge(taken)
    assert office.outbox.queues["pages"].pages_taken == {page.id}
    office.outbox.reroute(Reroute({"pages": "critical"}, {"pages": "alertmanager:new"}), [page])
    office.outbox.acknowledge(taken)  # its request was under way
    assert not office.outbox.queues["pages"].pages_taken
