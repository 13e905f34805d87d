"""What the pager behind a real Alertmanager hears when that, or Sentinel, is away for a while."""

import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from sentinel.engine.commands import Mute
from sentinel.notify import alertmanager, delivery_worker
from sentinel.notify.outbox import AT_ONCE
from tests.support.notifying import metric, report
from tests.support.programs import wait_for
from tests.support.receivers import Alertmanager, Hook, shipped_routes
from tests.support.stream import opened


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    for name, seconds in (("_POLL", 0.01), ("_FIRST_RETRY", 0.01), ("_LAST_RETRY", 0.05)):
        monkeypatch.setattr(delivery_worker, name, seconds)
    monkeypatch.setattr(delivery_worker, "_REPEATS", 10_000)


@pytest.fixture
def later(monkeypatch):
    """A call lets the time pass for which a late page fires."""
    ahead = []
    monkeypatch.setattr(alertmanager, "time", SimpleNamespace(time=lambda: time.time() + sum(ahead)))
    return lambda: ahead.append(alertmanager._LATE_SECONDS)


def to(*receivers, resend=0.3):
    return "".join(f'[[notify.alertmanager]]\nurl = "{each.url}"\nresend_seconds = {resend}\n' for each in receivers)


def told(pager, count):
    wait_for(lambda: len(pager.accepted) >= count, timeout=20)
    return [(page["status"], page["commonLabels"]["entity"]) for page in pager.accepted]


def drained(pipeline, name="alertmanager"):
    with pipeline.outbox() as outbox:
        return not outbox.queues[name].waiting


@pytest.mark.parametrize(("restarts", "warnings"), [(False, 0), (False, AT_ONCE), (True, 0)])
def test_a_page_that_came_and_went_unheard_rings_late_and_resolves(
    notifying, hook, tmp_path, later, restarts, warnings
):
    manager = Alertmanager(tmp_path, shipped_routes(hook))
    with opened(tmp_path / "state") as (pipeline, _), notifying(to(manager), pipeline):
        report(pipeline, "oven")
        for number in range(warnings):  # so that its end is in another request
            report(pipeline, "minor", pages=False, at=1e4 * (number + 1))
            report(pipeline, "minor", "", at=1e4 * (number + 1))
        report(pipeline, "oven", "")
        if not restarts:
            with manager:
                assert told(hook, 1) == [("firing", "oven")]
                later()
                assert told(hook, 2) == [("firing", "oven"), ("resolved", "oven")]
    if restarts:
        with manager:
            with opened(tmp_path / "state") as (pipeline, _), notifying(to(manager), pipeline):
                wait_for(lambda: drained(pipeline))
                assert told(hook, 1) == [("firing", "oven")]
                pipeline.checkpoint()
            later()
            with opened(tmp_path / "state") as (pipeline, _), notifying(to(manager, resend=60), pipeline):
                assert told(hook, 2) == [("firing", "oven"), ("resolved", "oven")]
    assert hook.accepted[0]["commonAnnotations"]["summary"].endswith(", already over")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_resolution_outlives_a_restart_of_alertmanager(notifying, hook, tmp_path, restarts):
    with Alertmanager(tmp_path, shipped_routes(hook, interval="1h")) as manager:  # it will not pass the end on
        with opened(tmp_path / "state") as (pipeline, _), notifying(to(manager), pipeline):
            report(pipeline, "oven")
            wait_for(manager.has_notified)
            report(pipeline, "oven", "")
            wait_for(lambda: drained(pipeline))
            manager.shut_down()
            assert told(hook, 1) == [("firing", "oven")]
            if not restarts:
                manager.start()
                told(hook, 2)
        if restarts:
            manager.start()
            with opened(tmp_path / "state") as (pipeline, _), notifying(to(manager), pipeline):
                told(hook, 2)
    assert told(hook, 2) == [("firing", "oven"), ("resolved", "oven")]


def test_a_page_is_resolved_though_a_crash_made_alertmanager_forget_it(notifying, hook, tmp_path, later):
    with Alertmanager(tmp_path, shipped_routes(hook)) as manager, notifying(to(manager)) as (pipeline, notifier):
        report(pipeline, "oven")
        told(hook, 1)
        manager.stop()
        report(pipeline, "oven", "")
        wait_for(lambda: not metric(notifier, "notification_healthy"))
        manager.start()
        told(hook, 2)
        wait_for(lambda: drained(pipeline))
        later()
        assert told(hook, 3) == [("firing", "oven"), ("firing", "oven"), ("resolved", "oven")]
    assert len({page["groupKey"] for page in hook.accepted}) == 1


def posted(receiver, since=0):
    """Whether each page fires, in the order in which a stand-in for Alertmanager was sent them."""
    return [
        datetime.fromisoformat(one["endsAt"]).timestamp() > arrived
        for body, arrived in zip(receiver.accepted[since:], receiver.times[since:], strict=False)
        for one in body
        if one["labels"]["severity"] == "critical"
    ]


@pytest.mark.parametrize("closes", [False, True])
def test_an_old_resolution_never_ends_a_new_page_with_the_same_labels(notifying, hook, tmp_path, closes):
    def all_fire(pipeline):
        wait_for(lambda: drained(pipeline))
        since = len(hook.accepted)
        wait_for(lambda: len(posted(hook, since)) >= 2)
        return all(posted(hook, since))

    with opened(tmp_path / "state") as (pipeline, _), notifying(to(hook), pipeline):
        report(pipeline, "oven")
        wait_for(lambda: drained(pipeline))
        report(pipeline, "oven", "") if closes else pipeline.submit(Mute("oven", 1e12))
        wait_for(lambda: posted(hook).count(False) >= 2)
        report(pipeline, "oven") if closes else pipeline.submit(Mute("oven", 0))
        assert all_fire(pipeline)
    with opened(tmp_path / "state") as (pipeline, _), notifying(to(hook), pipeline):
        assert all_fire(pipeline)
    assert len({one["labels"]["alert_id"] for body in hook.accepted for one in body}) == 1


def test_a_resolution_is_repeated_so_many_times_and_then_forgotten(notifying, hook, monkeypatch):
    monkeypatch.setattr(delivery_worker, "_REPEATS", 3)
    with notifying(to(hook, resend=0.1)) as (pipeline, notifier):
        report(pipeline, "oven")
        wait_for(lambda: drained(pipeline))
        report(pipeline, "oven", "")
        wait_for(lambda: drained(pipeline))
        with pipeline.outbox() as outbox:
            queue = outbox.queues["alertmanager"]
        wait_for(lambda: not queue.endings)
        assert posted(hook).count(False) == 1 + 3
        assert metric(notifier, "notifications_sent_total") == 3  # opened, escalated, resolved


def test_a_member_that_returns_to_its_cluster_rings_for_nothing_that_another_has_told(notifying, hook):
    with Hook() as away, notifying(to(hook, away)) as (pipeline, _):
        away.status = 503
        report(pipeline, "oven")
        wait_for(lambda: drained(pipeline))
        report(pipeline, "oven", "")
        wait_for(lambda: drained(pipeline))
        failed = len(away.requests)
        wait_for(lambda: len(away.requests) > failed + 1)  # none from before the closing is under way
        away.status = 200
        wait_for(lambda: drained(pipeline, "alertmanager-2"))
        assert posted(away) and not any(posted(away))


def test_members_that_return_one_by_one_end_a_late_page_together(notifying, hook, later):
    with Hook() as second, notifying(to(hook, second, resend=3600)) as (pipeline, _):
        hook.status = second.status = 503
        report(pipeline, "oven")
        report(pipeline, "oven", "")
        for member, name in ((hook, "alertmanager"), (second, "alertmanager-2")):
            failed = len(member.requests)
            wait_for(lambda: len(member.requests) > failed + 1)  # noqa: B023
            member.status = 200
            wait_for(lambda: drained(pipeline, name))  # noqa: B023
            assert posted(member) and all(posted(member))
        with pipeline.outbox() as outbox:
            first, other = ([each.fires_until for each in queue.endings.values()] for queue in outbox.queues.values())
        assert first == other
        later()
        wait_for(lambda: not posted(hook)[-1] and not posted(second)[-1])  # with no reminder due


@pytest.mark.parametrize("was_unreachable", [False, True])
def test_a_restart_of_sentinel_delays_a_resolution_only_after_an_outage(notifying, hook, tmp_path, was_unreachable):
    with opened(tmp_path / "state") as (pipeline, _), notifying(to(hook), pipeline) as (_, notifier):
        report(pipeline, "oven")
        wait_for(lambda: drained(pipeline))
        if was_unreachable:
            hook.status = 503
            wait_for(lambda: not metric(notifier, "notification_healthy"))
    with opened(tmp_path / "state") as (pipeline, _):
        report(pipeline, "oven", "")  # as the broker's backlog does, before the first reminder
        hook.status = 200
        with notifying(to(hook), pipeline):
            wait_for(lambda: drained(pipeline))
            assert posted(hook)[-1] == was_unreachable
        with pipeline.outbox() as outbox:
            assert not outbox.queues["alertmanager"].pages_taken
