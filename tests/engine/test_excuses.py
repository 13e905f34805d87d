"""A mute or a word of feedback has a scope, an end and an undo, and hides nothing else."""

import numpy as np
import pytest

from sentinel.engine.alerts.alert import FLEET
from sentinel.engine.alerts.feedback import LIFETIME
from sentinel.engine.commands import Pause, Tick
from tests.support.live_fleet import USUAL, LiveFleet

WEB, DB = [f"web{n}" for n in range(30)], [f"db{n}" for n in range(30)]
INCIDENT = ("opened", FLEET, "fleet")


def paging_host():
    fleet = LiveFleet(["host"])
    fleet.fail(["host"])
    assert fleet.run(10) == [("opened", "host", "anomaly")]
    return fleet, fleet.pages()[0]


def paging_fleet(silent=False):
    fleet = LiveFleet(WEB + DB)
    fleet.silent.update(WEB) if silent else fleet.fail(WEB)
    assert fleet.run(10) == [INCIDENT]
    return fleet, fleet.pages()[0]


def test_other_trouble_pages_right_after_an_alert_was_called_normal():
    fleet, page = paging_host()
    fleet.judge(page, "normal")
    assert fleet.run(2) == []
    fleet.fail(["host"], "latency", 900)
    assert fleet.run(8) == [("opened", "host", "anomaly")]
    assert [blamed.series for blamed in fleet.pages()[0].blame] == ["latency"]


def test_so_it_does_on_a_member_of_an_incident_that_was_called_normal():
    fleet, incident = paging_fleet()
    fleet.judge(incident, "normal")
    fleet.fail(["web3"], "latency", 900)
    assert fleet.run(8) == [("opened", "web3", "anomaly")]


@pytest.mark.parametrize("subject", ["by its id", FLEET])
@pytest.mark.parametrize("has_closed", [True, False])
def test_the_mute_of_an_incident_does_not_cover_other_hosts(subject, has_closed):
    fleet, incident = paging_fleet()
    fleet.mute(FLEET if subject == FLEET else incident.id)
    if has_closed:
        fleet.recover(WEB)
        assert fleet.run(20) == []
        assert not fleet.latest(incident).active
    fleet.fail(DB)
    assert fleet.run(10) == [INCIDENT]


def test_it_covers_the_members_that_outlast_it_until_it_ends():
    fleet, incident = paging_fleet()
    fleet.mute(incident.id)
    fleet.recover(WEB[2:])
    assert fleet.run(59) == []
    assert not fleet.latest(incident).active
    assert fleet.run(2) == [("opened", host, "anomaly") for host in WEB[:2]]


def test_it_covers_the_same_trouble_when_that_comes_back_but_not_another_kind():
    fleet, incident = paging_fleet()
    fleet.mute(incident.id)
    fleet.recover(WEB)
    fleet.run(20)
    fleet.fail(WEB)
    assert fleet.run(15) == []
    fleet.silent.add("web1")
    assert fleet.run(12) == [("opened", "web1", "silence")]


@pytest.mark.parametrize("silent", [True, False])
@pytest.mark.parametrize("subject", ["by its id", FLEET])
def test_an_incident_pages_again_as_soon_as_it_is_unmuted(silent, subject):
    fleet, incident = paging_fleet(silent)
    subject = FLEET if subject == FLEET else incident.id
    assert fleet.mute(subject) == [("resolved", FLEET, "fleet")]
    assert fleet.mute(subject) + fleet.run(5) == []
    assert fleet.mute(subject, 0) == [INCIDENT]


@pytest.mark.parametrize("by_name", [False, True])
def test_one_member_of_a_muted_incident_can_be_unmuted(by_name):
    fleet, incident = paging_fleet()
    fleet.mute(incident.id)
    fleet.recover(WEB[2:])
    fleet.run(20)
    subject = "web1" if by_name else fleet.engine.alerts.find("web1", "anomaly").id
    assert fleet.mute(subject, 0) == [("opened", "web1", "anomaly")]


@pytest.mark.parametrize("silent", [True, False])
@pytest.mark.parametrize("excuse", ["mute", "normal"])
def test_a_member_whose_excuse_is_taken_back_pages_though_its_incident_is_excused(silent, excuse):
    fleet, incident = paging_fleet(silent)
    member = fleet.engine.alerts.members_of(incident)[3]
    fleet.mute(incident.id) if excuse == "mute" else fleet.judge(incident, "normal")
    told = fleet.mute(member.id, 0) if excuse == "mute" else fleet.judge(fleet.latest(member), "real")
    assert told + fleet.run(8) == [("opened", member.entity, member.kind)]


def test_an_incident_stops_paging_when_only_excused_members_are_left():
    fleet, _ = paging_fleet()
    assert [told for host in WEB[:20] for told in fleet.mute(host)] == []
    fleet.recover(WEB[20:])
    assert fleet.run(20) == [("resolved", FLEET, "fleet")]


def test_an_open_silence_is_normal_for_a_day_at_most():
    fleet = LiveFleet(["host"])
    fleet.silent.add("host")
    fleet.run(15)
    fleet.judge(fleet.pages()[0], "normal")
    assert fleet.run(1439) == []
    assert fleet.run(2) == [("opened", "host", "silence")]


def test_a_mute_goes_by_sentinels_clock():
    fleet = LiveFleet(["host"], behind={"host": -7200})
    fleet.mute("host")
    fleet.fail(["host"])
    assert fleet.run(59) == []
    assert fleet.run(2) == [("opened", "host", "anomaly")]


def test_maintenance_on_all_members_stops_the_incident_until_it_ends():
    fleet, _ = paging_fleet(silent=True)
    assert fleet.apply(Pause("web*", fleet.now, fleet.now + 600)) == [("resolved", FLEET, "fleet")]
    assert fleet.run(9) == []
    assert fleet.run(2) == [INCIDENT]


@pytest.mark.parametrize("marked_while_open", [True, False])
def test_a_silence_that_was_called_normal_excuses_its_like_but_no_longer_one(marked_while_open):
    fleet = LiveFleet(["host"])
    fleet.silent.add("host")
    fleet.run(15)
    [page] = fleet.pages()
    if marked_while_open:
        fleet.judge(page, "normal")
    fleet.run(25)
    fleet.recover(["host"])
    fleet.run(120)
    if not marked_while_open:
        fleet.judge(page, "normal")
    fleet.silent.add("host")
    assert fleet.run(55) == []
    assert fleet.run(10) == [("opened", "host", "silence")]


def episode(fleet, by):
    """The page that a quarter of an hour of it gives, if any."""
    fleet.fail(["host"], by=by)
    fleet.run(15)
    pages = fleet.pages()
    fleet.recover(["host"])
    fleet.run(90)
    return pages[0] if pages else None


def test_a_word_on_a_larger_alert_leaves_that_on_a_smaller_one():
    fleet = LiveFleet(["host"])
    fleet.judge(episode(fleet, 20), "normal")
    fleet.judge(episode(fleet, 65), "real")
    assert not episode(fleet, 20)
    assert episode(fleet, 65)


def test_what_was_called_real_pages_though_something_larger_was_called_normal_before():
    fleet = LiveFleet(["host"])
    smaller, larger = episode(fleet, 40), episode(fleet, 65)
    fleet.judge(larger, "normal")
    fleet.judge(smaller, "real")
    assert episode(fleet, 40)


@pytest.mark.parametrize("ending", ["withdrawn", "expired"])
def test_a_word_ends(ending):
    fleet = LiveFleet(["host"])
    page = episode(fleet, 30)
    fleet.judge(page, "normal")
    fleet.restart()
    assert not episode(fleet, 30)
    if ending == "withdrawn":
        fleet.judge(page, None)
        assert fleet.latest(page).feedback is None
    else:
        fleet.apply(Tick(fleet.now + LIFETIME, 60))
    assert episode(fleet, 30)


def test_withdrawing_the_word_on_trouble_that_goes_on_pages_again():
    fleet, page = paging_host()
    assert fleet.judge(page, "normal") == [("resolved", "host", "anomaly")]
    fleet.run(30)
    assert fleet.judge(page, None) + fleet.run(12) == [("opened", "host", "anomaly")]


@pytest.mark.parametrize("minutes", [20, 150])
def test_trouble_that_began_in_maintenance_pages_five_minutes_after_it(minutes):
    fleet = LiveFleet(["host"])
    fleet.apply(Pause("host", fleet.now, fleet.now + 60 * minutes))
    fleet.fail(["host"])
    assert fleet.run(minutes) == []
    assert fleet.run(7) == [("opened", "host", "anomaly")]


def test_history_says_that_a_muted_alert_paged_and_when():
    fleet, page = paging_host()
    fleet.mute("host")
    fleet.recover(["host"])
    assert fleet.run(30) == []
    closed = fleet.latest(page)
    assert (closed.active, closed.severity, closed.paged_at) == (False, "critical", page.start + 300)


@pytest.mark.parametrize(
    ("start", "news"),
    [(paging_host, "; no data since 09:19 UTC"), (paging_fleet, "; 30 of 30 web hosts fell silent too")],
)
def test_a_feed_that_stops_during_trouble_is_one_unbroken_page_that_says_so(start, news):
    fleet, page = start()
    fleet.silent.update(host for host, _ in fleet.added)
    assert fleet.run(8) == [("updated", page.entity, page.kind)]
    assert [(one.id, one.title) for one in fleet.pages()] == [(page.id, page.title + news)]
    fleet.restart()
    assert fleet.run(112) == []
    fleet.silent.clear()
    assert fleet.run(10) == []
    fleet.recover(fleet.hosts)
    assert fleet.run(30) == [("resolved", page.entity, page.kind)]


def test_a_page_that_goes_out_after_the_death_tells_of_it_until_the_host_is_back():
    fleet, _ = paging_host()
    fleet.mute("host", 20 * 60)
    fleet.silent.add("host")
    assert fleet.run(30) == [("opened", "host", "anomaly")]
    assert "no data since" in fleet.pages()[0].title
    fleet.silent.clear()
    assert fleet.run(2) == []
    assert "no data since" not in fleet.pages()[0].title


def test_its_silence_pages_once_that_page_is_called_normal():
    fleet, page = paging_host()
    fleet.silent.add("host")
    fleet.run(20)
    assert fleet.judge(page, "normal") == [("resolved", "host", "anomaly"), ("opened", "host", "silence")]


def test_an_incident_that_recovers_in_parts_keeps_its_size_and_its_members():
    fleet, incident = paging_fleet()
    for part in (WEB[:15], WEB[15:27], WEB[27:29], WEB[29:]):
        fleet.recover(part)
        fleet.run(20)
        latest = fleet.latest(incident)
        assert (latest.size, "on 30 entities" in latest.summary) == (30, True)
        assert sorted(member.entity for member in fleet.engine.alerts.members_of(incident)) == sorted(WEB)
    assert [alert.incident for alert in fleet.engine.alerts.closed].count(incident.id) == 30


def check_stories(fleet):
    """The pager knows of just what is critical, each under one id; and incidents and their members agree."""
    store = fleet.engine.alerts
    critical = [alert for alert in store.active() if alert.severity == "critical"]
    assert sorted(page.id for page in fleet.pages()) == sorted(alert.grew_from or alert.id for alert in critical)
    listed = {(name, *member) for name, incident in store.incidents.items() for member in incident.everyone()}
    assert listed == {(alert.incident, alert.kind, alert.entity) for alert in store.active() if alert.incident}
    for incident in store.incidents.values():
        assert incident.leads <= set(incident.everyone())
        assert incident.alert.size == len(store.members_of(incident.alert)) - heirs(store, incident.alert)
    assert all(alert.incident == alert.grew_into for alert in store.active() if alert.grew_into)


def heirs(store, incident):
    """The alerts that go on, under a new id, with the trouble of the one that the incident grew from."""
    members = store.members_of(incident)
    return len(members) - len({(alert.entity, alert.kind, alert.start) for alert in members})


@pytest.mark.parametrize("seed", range(25))
def test_a_fault_that_nobody_excused_pages_in_the_end_and_a_mute_holds(seed):
    random, hosts = np.random.default_rng(seed), WEB[:8]
    fleet, judged, muted_until = LiveFleet(hosts, seed), [], {}
    for _ in range(30):
        some = [str(host) for host in random.choice(hosts, random.choice([1, 2, 6]), replace=False)]
        known = fleet.engine.alerts.active() + fleet.engine.alerts.closed
        alert, seconds = known[random.integers(len(known))] if known else None, float(random.choice([0, 300, 3600]))
        match random.integers(11):
            case 0 | 1:
                fleet.fail(some, str(random.choice(list(USUAL))), 900)
            case 2:
                fleet.silent.update(some)
            case 3:
                fleet.recover(some)
            case 4:
                fleet.mute(some[0], seconds)
                muted_until[some[0]] = fleet.now + seconds
            case 5 if alert:
                fleet.mute(alert.id, seconds)
                muted_until[alert.entity] = fleet.now + seconds
            case 6 if alert:
                fleet.judge(alert, ("normal", "real", None)[random.integers(3)])
                judged.append(alert)
            case 7:
                fleet.apply(Pause(some[0], fleet.now, fleet.now + seconds))
            case 8:
                fleet.restart()
            case 9 | 10:  # one host leads, and the others follow
                fleet.fail(some[:1], "latency", 900)
                fleet.run(random.integers(4, 25))
                followers = [host for host in hosts if host != some[0]]
                fleet.fail(followers, "cpu", 900) if random.integers(2) else fleet.silent.update(followers)
        fleet.run(random.integers(8))
        own_pages = [page for page in fleet.pages() if page.kind != "fleet" and not page.grew_into]
        assert not [page for page in own_pages if muted_until.get(page.entity, 0) > fleet.now]
        check_stories(fleet)
    # The words are withdrawn, and the mutes and windows run out by themselves.
    for alert in judged:
        fleet.judge(alert, None)
    fleet.run(80)
    paged = {page.grew_into or page.id for page in fleet.pages()}
    heard_of = {alert.entity for alert in fleet.engine.alerts.active() if {alert.id, alert.incident} & paged}
    assert heard_of >= fleet.silent | {host for host, _ in fleet.added}
    fleet.recover(hosts)
    fleet.run(150)
    assert not fleet.pages()
