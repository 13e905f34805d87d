"""A cascade is one incident and one page, and nothing else is hidden by it."""

import re

import numpy as np
import pytest

from sentinel.common.annotations import Annotate, Annotation
from sentinel.common.samples import Batch, Shape
from sentinel.engine.alerts.alert import FLEET, Blamed
from sentinel.engine.commands import Judge, ModelAlert
from sentinel.engine.settings import DetectionSettings, Rule
from sentinel.notify.outbox import DestinationQueue, Outbox, Reroute
from tests.engine.test_excuses import check_stories
from tests.support.live_fleet import LiveFleet
from tests.support.world import DAY, HOUR, MONDAY, NOW, World, engine_with, send

WEB, CACHE = [f"web{n}" for n in range(20)], [f"cache{n}" for n in range(6)]
HOSTS = [*WEB, *CACHE, "db1", "mail"]
DB_PAGE, GROWN, INCIDENT = ("opened", "db1", "anomaly"), ("updated", "db1", "anomaly"), ("opened", FLEET, "fleet")


def cascade(minutes, silent=False, fleet=None):
    """The database slows at 09:10 and gets busy two minutes later. The web hosts follow after so many minutes."""
    fleet = fleet or LiveFleet(HOSTS)
    fleet.fail(["db1"], "latency", 400)
    told = fleet.run(2)
    fleet.fail(["db1"], "cpu")
    told += fleet.run(minutes - 2)
    fleet.silent.update(WEB) if silent else fleet.fail(WEB, "latency", 900)
    return fleet, told + fleet.run(12)


def incident_of(fleet):
    [incident] = fleet.engine.alerts.incidents.values()
    return incident.alert


@pytest.mark.parametrize(("minutes", "heard"), [(3, [INCIDENT]), (8, [DB_PAGE, GROWN]), (18, [DB_PAGE, GROWN])])
def test_a_cascade_pages_once_and_tells_what_moved_first(minutes, heard):
    fleet, told = cascade(minutes)
    [page], incident = fleet.pages(), incident_of(fleet)
    assert told == heard
    assert (
        page.title
        == f"Latency is up to 10 times normal on 20 of 20 web hosts since 09:{10 + minutes} UTC; db1 slowed first"
    )
    steps = [(step.group, step.blamed.series, step.count) for step in incident.timeline]
    assert steps == [("db", "latency", 1), ("db", "cpu", 1), ("web", "latency", 20)]
    assert [step.onset - incident.timeline[0].onset for step in incident.timeline] == [0, 120, 60 * minutes]
    assert sorted(alert.entity for alert in fleet.engine.alerts.members_of(incident)) == sorted([*WEB, "db1"])
    fleet.recover(HOSTS)
    assert [change for change, *_ in fleet.run(30)] == ["resolved"]
    assert [alert.kind for alert in fleet.engine.alerts.closed if alert.paged_at] == ["fleet"]


@pytest.mark.parametrize("minutes", [3, 10])
def test_so_it_does_if_the_web_hosts_fall_silent(minutes):
    fleet, told = cascade(minutes, silent=True)
    assert told == [DB_PAGE, GROWN]
    assert re.fullmatch("No data from 20 of 20 web hosts since 09:.. UTC; db1 slowed first", fleet.pages()[0].title)


def test_or_if_the_database_does_and_is_found_out_only_after_them():
    fleet = LiveFleet(HOSTS)
    fleet.silent.add("db1")
    fleet.run(1)
    fleet.fail(WEB, "latency", 900)
    assert [change for change, *_ in fleet.run(15)] == ["opened", "updated"]
    assert fleet.pages()[0].title.endswith("; db1 fell silent first")


@pytest.mark.parametrize("first", [["db1"], WEB])
def test_the_page_lasts_until_all_of_the_story_is_over(first):
    fleet, _ = cascade(8)
    fleet.recover(first)
    fleet.restart()
    assert fleet.run(40) == []
    assert fleet.pages()[0].title.endswith("the others have recovered") == (first == WEB)
    fleet.recover(HOSTS)
    assert fleet.run(30) == [("resolved", "db1", "anomaly")]


def test_one_group_after_another_is_one_story():
    fleet = LiveFleet(HOSTS)
    fleet.fail(CACHE, "cpu")
    assert fleet.run(12) == [INCIDENT]
    fleet.fail(WEB, "latency", 900)
    assert fleet.run(12) == [("updated", FLEET, "fleet")]
    assert fleet.pages()[0].title.endswith("20 of 20 web hosts since 09:22 UTC; 6 of 6 cache hosts' cpu rose first")
    assert len(fleet.engine.alerts.members_of(incident_of(fleet))) == 26


def test_trouble_long_before_is_a_story_of_its_own():
    fleet, told = cascade(25)
    assert (told, "db1" in incident_of(fleet).title) == ([DB_PAGE, INCIDENT], False)


@pytest.mark.parametrize("hosts", [["mail"], CACHE])
def test_an_outage_after_the_story_pages_for_itself(hosts):
    fleet, _ = cascade(8)
    fleet.run(12)
    fleet.fail(hosts, "cpu")
    assert [change for change, *_ in fleet.run(8)] == ["opened"]


@pytest.mark.parametrize("excuse", ["mute", "normal"])
@pytest.mark.parametrize("hosts", [["mail"], CACHE])
def test_so_it_does_at_once_if_the_story_is_excused(excuse, hosts):
    fleet, _ = cascade(8)
    incident = incident_of(fleet)
    told = fleet.mute(incident.id) if excuse == "mute" else fleet.judge(incident, "normal")
    assert told == [("resolved", "db1", "anomaly")]
    fleet.fail(hosts, "cpu")
    assert [change for change, *_ in fleet.run(8)] == ["opened"]


def joined_by_chance(hosts, series, minutes):
    """The web hosts slow down, and these fail three minutes later."""
    fleet = LiveFleet(HOSTS)
    fleet.fail(WEB, "latency", 900)
    fleet.run(3)
    fleet.fail(hosts, series, 900)
    fleet.run(minutes)
    assert fleet.engine.alerts.find(hosts[0], "anomaly").incident
    return fleet


def excuse_incident(fleet, excuse):
    incident = incident_of(fleet)
    return fleet.mute(incident.id, 8 * HOUR) if excuse == "mute" else fleet.judge(incident, "normal")


@pytest.mark.parametrize("excuse", ["mute", "normal"])
@pytest.mark.parametrize(
    ("hosts", "minutes", "page"), [(["db1"], 3, DB_PAGE), (["db1"], 9, DB_PAGE), (CACHE, 3, INCIDENT)]
)
def test_an_excuse_for_an_incident_leaves_out_a_fault_that_joined_by_chance(excuse, hosts, minutes, page):
    fleet = joined_by_chance(hosts, "cpu", minutes)
    told = excuse_incident(fleet, excuse)
    fleet.restart()
    assert told + fleet.run(3) == [("resolved", FLEET, "fleet"), page]
    assert fleet.run(30) == []
    check_stories(fleet)


@pytest.mark.parametrize("excuse", ["mute", "normal"])
@pytest.mark.parametrize("series", ["cpu", "latency"])
def test_and_the_later_outage_of_a_host_that_joined_with_one_odd_sample(excuse, series):
    fleet = joined_by_chance(["db1"], series, 1)
    fleet.recover(["db1"])
    assert fleet.run(3) + excuse_incident(fleet, excuse) + fleet.run(60) == [INCIDENT, ("resolved", FLEET, "fleet")]
    fleet.fail(["db1"], series, 900)
    assert fleet.run(6) == [DB_PAGE]


def test_also_if_that_sample_came_first():
    fleet = LiveFleet(HOSTS)
    fleet.fail(["db1"], "latency", 200)
    fleet.run(1)
    fleet.recover(["db1"])
    fleet.run(2)
    fleet.fail(WEB, "latency", 900)
    assert fleet.run(20) == [INCIDENT]
    assert "db1" in {member.entity for member in fleet.engine.alerts.members_of(incident_of(fleet))}
    excuse_incident(fleet, "mute")
    fleet.fail(["db1"])
    assert fleet.run(6) == [DB_PAGE]


@pytest.mark.parametrize(("hosts", "series"), [(CACHE, "cpu"), (["db1"], "latency")])
def test_but_it_covers_a_wave_or_the_same_trouble_that_has_paged(hosts, series):
    fleet = joined_by_chance(hosts, series, 9)
    assert excuse_incident(fleet, "mute") + fleet.run(30) == [("resolved", FLEET, "fleet")]


@pytest.mark.parametrize("minutes", [0, 1])
def test_a_dead_host_has_its_own_page_as_soon_as_an_incident_of_other_trouble_ends(minutes):
    fleet = LiveFleet(HOSTS)
    fleet.fail(WEB, "latency", 900)
    fleet.run(minutes)
    fleet.silent.add("db1")
    fleet.run(12)
    assert fleet.engine.alerts.find("db1", "silence").incident
    fleet.recover(WEB)
    for _ in range(30):
        fleet.run(1)
        assert fleet.pages()
    assert [page.entity for page in fleet.pages()] == ["db1"]


def test_a_muted_first_mover_is_named_and_does_not_quieten_what_follows():
    fleet = LiveFleet(HOSTS)
    fleet.mute("db1")
    assert cascade(8, fleet=fleet)[1] == [INCIDENT]
    assert fleet.pages()[0].title.endswith("db1 slowed first")


@pytest.mark.parametrize("minutes", [3, 8])
@pytest.mark.parametrize("has_recovered", [False, True])
def test_a_mute_covers_another_trouble_that_came_first_only_while_the_wave_lasts(minutes, has_recovered):
    fleet = LiveFleet(HOSTS)
    fleet.fail(["mail"], "cpu")
    fleet.run(minutes)
    fleet.fail(WEB, "latency", 900)
    fleet.run(12)
    assert [change for change, *_ in excuse_incident(fleet, "mute") + fleet.run(20)] == ["resolved"]
    fleet.restart()
    fleet.recover(HOSTS if has_recovered else WEB)
    if has_recovered:
        assert fleet.run(30) == []
        fleet.fail(["mail"], "latency", 900)
    assert fleet.run(25) == [("opened", "mail", "anomaly")]
    fleet.fail(WEB, "latency", 900)
    assert fleet.run(10) == []
    check_stories(fleet)


def test_a_muted_cause_has_time_to_recover_with_the_hosts_that_it_silenced():
    fleet, _ = cascade(8, silent=True)
    excuse_incident(fleet, "mute")
    fleet.recover(HOSTS)
    assert fleet.run(30) == []


def test_a_mute_is_for_the_first_mover_itself_if_the_others_have_recovered():
    fleet, _ = cascade(8, silent=True)
    fleet.recover(WEB)
    fleet.run(5)
    assert excuse_incident(fleet, "mute") + fleet.run(30) == [("resolved", "db1", "anomaly")]


def test_an_odd_sample_is_not_muted_for_being_like_the_first_movers_trouble():
    fleet = LiveFleet(HOSTS)
    fleet.fail(["db1", "mail"], "cpu")
    fleet.run(1)
    fleet.recover(["mail"])
    fleet.run(2)
    fleet.fail(WEB, "latency", 900)
    fleet.run(20)
    assert "mail" in {member.entity for member in fleet.engine.alerts.members_of(incident_of(fleet))}
    excuse_incident(fleet, "mute")
    fleet.fail(["mail"], "cpu")
    assert fleet.run(6) == [("opened", "mail", "anomaly")]


def test_the_first_mover_can_be_unmuted_alone():
    fleet, _ = cascade(8)
    [before] = fleet.pages()
    fleet.mute(incident_of(fleet).id)
    assert fleet.mute("db1", 0) == [DB_PAGE]
    assert fleet.pages()[0].id != before.id


@pytest.mark.parametrize("minutes", [1, 3, 6])
def test_a_chance_warning_is_not_named_as_the_first_mover(minutes):
    fleet = LiveFleet(HOSTS)
    fleet.fail(["mail", "web3"], "latency", 300)
    fleet.run(1)
    assert fleet.engine.alerts.find("mail", "anomaly")
    fleet.recover(HOSTS)
    fleet.run(minutes)
    fleet.fail(WEB, "latency", 900)
    assert fleet.run(10) == [INCIDENT]
    assert fleet.pages()[0].title.endswith(f"on 20 of 20 web hosts since 09:{11 + minutes} UTC")


def configured(*rules):
    fleet = LiveFleet(HOSTS)
    fleet.engine.configure(DetectionSettings(rule=rules), fleet.engine.zone, fleet.now)
    return fleet


def test_trouble_in_another_environment_is_no_first_mover():
    fleet = configured(Rule(labels={"env": "prod"}), Rule("db1", labels={"env": "staging"}))
    assert cascade(8, fleet=fleet)[1] == [DB_PAGE, INCIDENT]


def test_an_incident_has_the_shared_labels_a_route_for_each_team_and_the_first_movers_runbook():
    web = Rule(labels={"env": "prod", "team": "web"}, runbook="https://wiki.example/any")
    db = Rule("db*", labels={"team": "db"}), Rule("db*", "latency", runbook="https://wiki.example/slow-db")
    fleet, _ = cascade(8, fleet=configured(web, *db, Rule("web1*", labels={"rack": "b"})))
    incident = incident_of(fleet)
    assert (incident.labels, incident.runbook) == ({"env": "prod"}, "https://wiki.example/slow-db")
    assert [(route.entity, route.labels) for route in incident.routes] == [
        ("db1", {"env": "prod", "team": "db"}),
        (FLEET, {"env": "prod", "team": "web"}),
    ]


def test_a_first_movers_team_hears_once_that_it_has_died():
    fleet, _ = cascade(8, fleet=configured(Rule(labels={"team": "web"}), Rule("db*", labels={"team": "db"})))
    fleet.silent.add("db1")
    assert fleet.run(30) == [GROWN]
    assert [route.labels["team"] for route in incident_of(fleet).routes] == ["db", "web", "db"]
    assert incident_of(fleet).title.endswith("db1 slowed first; db1 fell silent too")


def test_the_text_keeps_the_worst_figure_through_a_recovery():
    fleet = LiveFleet(["host"])
    for by, minutes in ((300, 7), (1900, 1), (300, 3), (0, 2), (150, 6), (0, 30)):
        fleet.fail(["host"], "latency", by)
        fleet.run(minutes)
    [alert] = fleet.engine.alerts.closed
    assert alert.title == "Latency is 20 times normal on host since 09:10 UTC"
    assert re.fullmatch(r"latency is (1,99|2,00)\d at worst, expected [\d.]+ \([\d.]+ to [\d.]+\)", alert.summary)


def large_fleet():
    """A way to make some of 1,000 hosts ask for a page, which returns the size of each page that is out."""
    engine, batch = engine_with(), Batch(NOW)
    for host in (*WEB, *(f"api{n}" for n in range(12)), *(f"cache{n}" for n in range(968))):
        batch.add_row(Shape(host, ("cpu",)), NOW, (1.0,))
    engine.feed(batch)

    def fail(hosts, time):
        for pages in (False, True):
            for host in hosts:
                engine.apply(ModelAlert(host, time, "too hot", pages=pages))
        return sorted((alert.size or 1) for alert in engine.alerts.active() if alert.severity == "critical")

    return fail


def test_one_group_of_a_large_fleet_is_an_incident_that_takes_in_no_bystander():
    fail = large_fleet()
    assert fail(WEB, NOW) == [20]
    assert fail(["cache7"], NOW + 120) == [1, 20]


def test_two_groups_at_once_are_one_and_a_few_of_a_large_group_are_none():
    assert large_fleet()([*WEB, *(f"api{n}" for n in range(12))], NOW) == [32]
    assert large_fleet()([f"cache{n}" for n in range(7)], NOW) == [1] * 7


@pytest.mark.parametrize(("first", "sizes"), [("cache7", [1, 20]), ("api3", [1, 20]), ("web0", [20])])
def test_one_of_many_twins_is_the_first_mover_only_of_its_own_group(first, sizes):
    fail = large_fleet()
    assert fail([first], NOW) == [1]
    assert fail([host for host in WEB if host != first], NOW + 600) == sizes


@pytest.mark.parametrize(("seconds_left", "heard"), [(3 * 3600, [INCIDENT]), (60, [("updated", "db1", "exhaustion")])])
def test_a_disk_is_the_first_mover_only_if_it_has_run_out(seconds_left, heard):
    fleet = LiveFleet(HOSTS)
    store, blame = fleet.engine.alerts, (Blamed("disk_percent", 99, 100, 100, 100, seconds_left=seconds_left),)
    store.escalate(store.fire("db1", "exhaustion", fleet.now, len(HOSTS), blame=blame), fleet.now)
    assert fleet.run(8) == [("opened", "db1", "exhaustion")]
    fleet.fail(WEB, "latency", 900)
    assert fleet.run(8) == heard


@pytest.mark.parametrize("how", ["cpu", "latency", "silence"])
@pytest.mark.parametrize("hosts", [WEB[:1], WEB[:12]])
def test_an_incident_that_stays_open_hides_no_new_trouble_of_those_that_recovered(hosts, how):
    fleet, _ = cascade(8)
    fleet.recover(WEB[:12])
    assert fleet.run(45) == []
    fleet.silent.update(hosts) if how == "silence" else fleet.fail(hosts, how, 900)
    assert [change for change, *_ in fleet.run(12)] == ["opened"]
    assert len(fleet.pages()) == 2


@pytest.mark.parametrize(("target", "pages"), [("cpu", 1), ("latency", 2)])
@pytest.mark.parametrize("minutes", [2, 8])
def test_an_anomaly_and_a_taught_model_page_once_for_the_same_series(minutes, target, pages):
    fleet = LiveFleet(["host"])
    fleet.fail(["host"])
    told = fleet.run(minutes)
    told += fleet.apply(ModelAlert("host", fleet.now, "odd", blame=(Blamed(target, 90, 40, 35, 45),), pages=True))
    assert len(told + fleet.run(10)) == pages
    fleet.apply(ModelAlert("host", fleet.now))
    assert [page.kind for page in fleet.pages()] == ["anomaly"]


@pytest.mark.parametrize("ends_at", [50, 92])
def test_a_disk_that_is_cleaned_or_stops_filling_is_still_told_of_as_it_was(ends_at):
    world, engine = World(days=4), engine_with()
    filling = 50 + 14 * (world.t - 2 * DAY) / HOUR
    disk = np.select([filling < 50, filling < 92], [50, filling], ends_at) + world.noise(0.02)
    world.run(engine, disk_used_percent=disk)
    [alert] = [alert for alert in engine.alerts.closed if alert.kind == "exhaustion"]
    assert alert.title.startswith("Disk used is close to running out")
    pattern = r"disk_used_percent was 9[\d.]+% at worst and would have reached 100% in \d+ (min|h)"
    assert re.fullmatch(pattern, alert.summary)


def test_a_usual_range_is_written_in_one_unit():
    blamed = Blamed("wait_ms", 1269.4, 2.312, 0.3516, 4.273, figure="worst")
    assert str(blamed) == "wait_ms is 1.27 s at worst, expected 2.31 ms (0.352 ms to 4.27 ms)"


def test_a_leap_back_from_the_fault_is_no_step_of_the_story():
    engine = engine_with()
    rise, rebound = Blamed("errors", 120, 0, 0, 2), Blamed("errors", 0, 21, 15, 27, finding="leap")
    for at, host in enumerate(WEB[:8]):
        engine.apply(ModelAlert(host, NOW + at, "odd", blame=(rise if at < 4 else rebound,)))
    [incident] = engine.alerts.incidents.values()
    assert [step.blamed for step in incident.alert.timeline] == [rise]


def test_receivers_hear_when_the_same_trouble_strikes_another_group_later():
    fleet = LiveFleet(HOSTS)
    fleet.fail(CACHE, "latency", 900)
    assert fleet.run(17) == [INCIDENT]
    fleet.fail(WEB, "latency", 900)
    assert fleet.run(12) == [("updated", FLEET, "fleet")]


def test_hosts_that_were_scaled_in_do_not_count_towards_their_group():
    fleet, extras = LiveFleet(WEB), [f"web{n}" for n in range(100, 105)]
    fleet.hosts = WEB + extras
    fleet.run(60)
    fleet.silent.update(extras[1:])
    assert fleet.run(40) == []
    fleet.fail(WEB, "latency", 900)
    assert fleet.run(8) == [INCIDENT]
    assert "on 20 of 21 web hosts" in fleet.pages()[0].title


def test_nor_do_those_whose_first_sample_comes_later_in_the_batch():
    engine, batch = engine_with(), Batch(NOW)
    for host in WEB:
        batch.add_row(Shape(host, ("cpu",)), NOW, (1.0,))
    engine.layouts.resolve(batch, lambda *_: None)
    assert engine.alerts.directory.group_sizes()["web"] == 0


@pytest.mark.parametrize(("series", "heard"), [("latency", []), ("cpu", [("opened", "web19", "anomaly")])])
def test_a_host_that_starts_during_an_incident_joins_it_if_it_has_the_same_trouble(series, heard):
    fleet = LiveFleet(HOSTS)
    fleet.mute("web19", 30 * 60)
    fleet.silent.add("web19")
    fleet.run(10)
    fleet.fail(WEB[:19], "latency", 900)
    assert fleet.run(18) == [INCIDENT]
    fleet.silent.clear()
    fleet.fail(["web19"], series, 900)
    assert fleet.run(12) == heard
    assert f"on {20 - len(heard)} of 20 web hosts" in incident_of(fleet).title


@pytest.mark.parametrize(
    ("host", "series", "updates"), [("mail", "latency", 0), ("mail", "cpu", 1), ("web19", "cpu", 1)]
)
def test_another_fault_that_a_page_takes_in_is_told_at_once_and_by_name(host, series, updates):
    """One with the title's trouble is named from the start, while it is still a warning."""
    fleet = LiveFleet(HOSTS)
    fleet.fail(WEB[:19], "latency", 900)
    fleet.run(3)
    fleet.fail([host], series, 900)
    told = fleet.run(6 if updates else 3)
    assert f"{host}: {series} is" in fleet.pages()[0].summary
    assert told + fleet.run(10) == [INCIDENT] + [("updated", FLEET, "fleet")] * updates
    assert [route.update for route in fleet.pages()[0].routes] == [0, 1][: 1 + updates]


@pytest.mark.parametrize("delay", ["mute", "deploy"])
def test_so_is_an_earlier_one_with_the_same_trouble_whose_page_was_put_off(delay):
    fleet = LiveFleet(HOSTS)
    fleet.mute("mail", 15 * 60) if delay == "mute" else fleet.apply(Annotate(Annotation(fleet.now, "mail")))
    fleet.fail(["mail"], "latency", 900)
    fleet.run(3)
    fleet.fail(WEB, "latency", 900)
    assert (fleet.run(7), "mail" in fleet.pages()[0].summary) == ([INCIDENT], False)
    assert fleet.run(6) == [("updated", FLEET, "fleet")]
    assert "mail" in fleet.pages()[0].summary


def test_a_further_symptom_of_the_same_hosts_is_no_news():
    fleet = LiveFleet(HOSTS)
    fleet.fail(WEB, "latency", 900)
    assert fleet.run(7) == [INCIDENT]
    fleet.fail(WEB, "cpu")
    assert fleet.run(15) == []


def test_a_disk_that_fills_pages_once_and_that_page_tells_when_it_will_be_full():
    world, engine, outbox = World(days=4), engine_with(), Outbox({"pager": DestinationQueue("critical")})
    disk = np.clip(50 + 14 * (world.t - 3 * DAY) / HOUR, 50, None) + world.noise(0.02)
    for row in range(len(disk)):
        if disk[row] < 95:
            outbox.post(send(engine, "db", MONDAY + world.t[row], MONDAY + world.t[row], disk_used_percent=disk[row]))
    first, second = outbox.queues["pager"].waiting.values()
    assert (first.change, second.change, second.alert.id) == ("opened", "updated", first.alert.id)
    assert re.fullmatch(r"Disk used is .* above normal on db since .*, and is running out in .*", second.alert.title)
    assert "reaches 100% in" in second.alert.story
    assert [route.kind for route in second.alert.routes] == ["anomaly", "exhaustion"]
    outbox.post(engine.apply(Judge(first.alert.id, "normal")))
    assert [page.kind for page in outbox.queues["pager"].firing()] == ["exhaustion"]


def test_of_troubles_that_begin_together_the_title_has_the_grossest():
    fleet = LiveFleet(HOSTS)
    fleet.fail(WEB, "cpu", -25)
    fleet.fail(WEB, "latency", -95)
    assert fleet.run(8) == [INCIDENT]
    assert re.match(r"Latency is up to 9\d% below normal", fleet.pages()[0].title)


@pytest.mark.parametrize(("minutes", "heard"), [(2, [INCIDENT]), (5, [])])
def test_a_host_that_dies_after_one_odd_sample_is_not_hidden_by_the_incident_that_this_joined(minutes, heard):
    fleet = LiveFleet(HOSTS)
    fleet.fail(WEB, "latency", 900)
    fleet.run(minutes)
    fleet.fail(["db1"])
    fleet.run(1)
    assert fleet.engine.alerts.find("db1", "anomaly").incident
    fleet.silent.add("db1")
    assert fleet.run(10) == [*heard, ("updated", FLEET, "fleet")]
    assert fleet.pages()[0].title.endswith("db1 fell silent too")


def test_nor_is_a_silent_member_whose_anomaly_is_called_normal():
    fleet = LiveFleet(HOSTS)
    fleet.fail([*WEB, "db1"], "latency", 900)
    fleet.run(10)
    fleet.silent.add("db1")
    assert fleet.run(20) == [("updated", FLEET, "fleet")]
    assert fleet.judge(fleet.engine.alerts.find("db1", "anomaly"), "normal") == [("opened", "db1", "silence")]


def test_a_page_goes_out_though_chance_warnings_make_an_incident_of_it_in_the_same_batch():
    fleet = LiveFleet(HOSTS)
    fleet.hosts = HOSTS[::-1]
    fleet.fail(["db1"], "latency", 900)
    assert fleet.run(5) == []
    fleet.fail(WEB[:4])
    assert (fleet.run(1), incident_of(fleet).severity) == ([DB_PAGE], "warning")
    later = Outbox()
    later.reroute(Reroute({"pager": "critical"}), fleet.engine.alerts.active())
    assert [page.entity for page in later.queues["pager"].firing()] == ["db1"]


def test_a_group_that_has_recovered_and_fails_again_is_not_hidden_by_one_that_has_not():
    fleet = LiveFleet(HOSTS)
    fleet.fail([*WEB, *CACHE], "latency", 900)
    assert fleet.run(10) == [INCIDENT]
    fleet.recover(CACHE)
    assert fleet.run(60) == []
    fleet.fail(CACHE[:1], "latency", 900)
    assert fleet.run(8) == [("opened", "cache0", "anomaly")]


def test_an_anomaly_that_was_left_to_another_page_has_its_own_once_it_spreads():
    fleet = LiveFleet(["host"])
    fleet.apply(ModelAlert("host", fleet.now, "odd", blame=(Blamed("cpu", 90, 40, 35, 45),), pages=True))
    fleet.fail(["host"], "cpu", 900)
    assert fleet.run(15) == []
    fleet.fail(["host"], "latency", 400)
    assert fleet.run(8) == [("opened", "host", "anomaly")]
