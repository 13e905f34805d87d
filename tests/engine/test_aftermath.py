"""After a deploy or a reboot a page waits a quarter of an hour at most, and nothing is hidden."""

import numpy as np
import pytest

from sentinel.common.annotations import KEPT_SECONDS, MOST_KEPT, Annotate, Annotation
from sentinel.engine.alerts.alert import FLEET
from sentinel.engine.alerts.annotation_log import AnnotationLog
from sentinel.engine.commands import DeleteAnnotation, ModelAlert
from sentinel.engine.settings import Rule
from tests.support.live_fleet import LiveFleet
from tests.support.world import DAY, HOUR, MINUTE, MONDAY, World, engine_with, wait

WEB = [f"web{n}" for n in range(8)]
PAGE, INCIDENT = ("opened", "host", "anomaly"), ("opened", FLEET, "fleet")


def deploy(fleet, match="*", ago=0, **details):
    event = Annotation(fleet.now - ago, match, text="v2", **details)
    assert fleet.apply(Annotate(event)) == []
    return event


def test_a_bump_is_a_warning_that_names_the_deploy():
    fleet = LiveFleet(["host"])
    event = deploy(fleet)
    fleet.fail(["host"])
    assert fleet.run(9) == []
    [alert] = fleet.engine.alerts.active()
    assert (alert.severity, alert.event) == ("warning", event)
    assert alert.id in fleet.engine.alerts.urgent
    fleet.recover(["host"])
    assert fleet.run(40) == []
    assert fleet.engine.alerts.aftermath.holds == {}


def test_a_regression_pages_a_quarter_of_an_hour_after_the_deploy_even_across_a_restart():
    fleet = LiveFleet(["host"])
    event = deploy(fleet)
    fleet.run(2)
    fleet.fail(["host"])
    assert fleet.run(12) == []
    fleet.restart()
    assert fleet.run(2) == [PAGE]
    assert fleet.pages()[0].paged_at == event.time + 15 * MINUTE
    assert "deploy v2" in fleet.pages()[0].story


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_reboot_pages_only_if_the_host_stays_away(comes_back):
    fleet = LiveFleet(["host"])
    deploy(fleet, "host", kind="reboot")
    fleet.silent.add("host")
    assert fleet.run(11) == []
    assert fleet.engine.alerts.find("host", "silence").id in fleet.engine.alerts.urgent
    fleet.recover(["host"] if comes_back else [])
    assert fleet.run(5) == ([] if comes_back else [("opened", "host", "silence")])


def test_a_host_that_dies_of_its_regression_pages_on_time():
    fleet = LiveFleet(["host"])
    deploy(fleet)
    fleet.fail(["host"])
    fleet.run(8)
    fleet.silent.add("host")
    assert fleet.run(8) == [PAGE, ("updated", "host", "anomaly")]


def test_a_taught_models_alert_waits_too():
    fleet = LiveFleet(["host"])
    deploy(fleet)
    assert fleet.apply(ModelAlert("host", fleet.now, "odd", pages=True)) + fleet.run(14) == []
    assert fleet.run(2) == [("opened", "host", "model")]


@pytest.mark.parametrize("seed", range(8))
def test_no_run_of_events_holds_a_page_past_a_quarter_of_an_hour(seed):
    fleet, random = LiveFleet(["host"]), np.random.default_rng(seed)
    for minute in range(26):
        if random.random() < 0.5:
            fleet.apply(Annotate(Annotation(fleet.now + random.uniform(-600, 600), seconds=random.uniform(0, HOUR))))
        if minute == 10:
            fleet.silent.add("host") if seed % 2 else fleet.fail(["host"])
        fleet.run(1)
    [page] = fleet.pages()
    assert page.paged_at <= page.start + 15 * MINUTE


def test_an_alert_that_was_open_before_is_not_touched():
    fleet = LiveFleet(["host"])
    fleet.fail(["host"])
    assert fleet.run(4) == []
    deploy(fleet)
    assert fleet.run(3) == [PAGE]
    assert fleet.pages()[0].event is None


def test_an_event_that_is_recorded_late_holds_what_has_not_paged_and_takes_no_page_back():
    fleet = LiveFleet(["host", "other"])
    fleet.fail(["host"])
    fleet.run(5)
    fleet.fail(["other"])
    assert fleet.run(3) == [PAGE]
    event = Annotation(fleet.now - 8 * MINUTE)
    assert ("resolved", "host", "anomaly") not in fleet.apply(Annotate(event))
    assert [alert.event for alert in fleet.engine.alerts.active()] == [event, event]
    assert fleet.run(6) == []
    assert fleet.run(2) == [("opened", "other", "anomaly")]


def test_deleting_the_event_lets_the_page_go_at_once():
    fleet = LiveFleet(["host"])
    event = deploy(fleet)
    fleet.fail(["host"])
    assert fleet.run(8) == []
    assert fleet.apply(DeleteAnnotation(event)) == [PAGE]
    assert fleet.pages()[0].event is None


def test_a_later_fault_names_the_deploy_without_waiting_and_a_much_later_one_does_not():
    for ago, is_named in ((30 * MINUTE, True), (70 * MINUTE, False)):
        fleet = LiveFleet(["host"])
        event = deploy(fleet, ago=ago)
        fleet.fail(["host"])
        assert fleet.run(7) == [PAGE]
        assert fleet.pages()[0].event == (event if is_named else None)


@pytest.mark.parametrize("host_by_host", [True, False])
def test_a_rolling_deploy_does_not_page(host_by_host):
    fleet = LiveFleet(WEB)
    if not host_by_host:
        deploy(fleet, "web*", seconds=32 * MINUTE)
    for before, host in zip(["", "", *WEB], [*WEB, "", ""], strict=True):
        if host and host_by_host:
            deploy(fleet, host)
        fleet.recover([before])
        fleet.fail([host])
        assert fleet.run(4) == []
    assert fleet.run(20) == []
    assert fleet.engine.alerts.opened_total["anomaly"] == len(WEB)


def test_a_regression_on_every_host_pages_once_and_names_the_deploy():
    fleet = LiveFleet(WEB)
    event = deploy(fleet, "web*")
    fleet.fail(WEB)
    assert fleet.run(14) == []
    assert fleet.run(2) == [INCIDENT]
    assert fleet.pages()[0].event == event


def test_a_host_that_was_not_deployed_to_makes_the_incident_page_as_usual():
    fleet = LiveFleet(WEB)
    deploy(fleet, "web[1-9]")
    fleet.fail(WEB)
    assert fleet.run(7) == [INCIDENT]


@pytest.mark.parametrize("rows_a_batch", [7, 10**6])
@pytest.mark.parametrize(("team", "wait_minutes"), [("shop", 15), ("search", 5)])
def test_without_ticks_the_samples_end_the_wait(rows_a_batch, team, wait_minutes):
    world, engine = World(days=3), engine_with(rule=(Rule(labels={"team": "shop"}),))
    engine.apply(Annotate(Annotation(MONDAY + 2.5 * DAY, labels={"team": team})))
    cpu = 40 + world.noise() + 50 * world.at(2, 12, minutes=60)
    starts = range(0, len(cpu), rows_a_batch)
    paging = np.concatenate([world.run(engine, slice(at, at + rows_a_batch), cpu=cpu).paging for at in starts])
    assert world.t[paging][0] == 2.5 * DAY + wait_minutes * MINUTE


def test_the_loss_of_the_broker_never_waits():
    fleet = LiveFleet(["host"])
    deploy(fleet)
    wait(fleet.engine, 70, listening=False)
    assert [(alert.severity, alert.event) for alert in fleet.engine.alerts.active()] == [("critical", None)]


def test_the_log_keeps_each_event_once_within_its_limits():
    log = AnnotationLog([Annotation(time, f"web{time % 9}") for time in range(MOST_KEPT)])
    assert not log.add(Annotation(3, "web3"))
    assert log.add(Annotation(MOST_KEPT))
    assert (len(log.kept), log.kept[0].time, log.about("web0", {}, 0, 8)) == (MOST_KEPT, 1, [])
    log.expire(KEPT_SECONDS + 100)
    assert log.kept[0].time == 100


def test_a_host_that_keeps_rebooting_pages_though_it_records_each_time():
    fleet, heard = LiveFleet(["host"]), []
    for _ in range(4):
        deploy(fleet, "host", kind="reboot")
        fleet.silent.add("host")
        heard.append(fleet.run(12))
        fleet.recover(["host"])
        fleet.run(20)
        fleet.restart()
    assert heard == [[], [], [("opened", "host", "silence")], [("opened", "host", "silence")]]


@pytest.mark.parametrize("is_last_broken", [False, True])
def test_a_rolling_deploy_that_is_recorded_without_its_length_pages_only_for_what_lasts(is_last_broken):
    fleet = LiveFleet(WEB)
    deploy(fleet, "web*")
    for before, host in zip(["", "", *WEB], WEB, strict=False):
        fleet.recover([before])
        fleet.fail([host])
        assert fleet.run(4) == []
    fleet.recover(WEB[:-1] if is_last_broken else WEB)
    assert fleet.run(12) == [("opened", WEB[-1], "anomaly")] * is_last_broken


def test_an_outage_after_a_hosts_own_bump_does_not_wait():
    fleet = LiveFleet(WEB)
    deploy(fleet, "web*")
    fleet.fail(WEB)
    fleet.run(7)
    fleet.recover(WEB)
    assert fleet.run(15) == []
    fleet.fail(WEB, "latency", 900)
    assert fleet.run(7) == [INCIDENT]
