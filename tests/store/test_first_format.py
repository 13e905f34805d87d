import shutil

import numpy as np
import pytest

from sentinel.common.samples import Batch, Shape
from sentinel.engine.commands import Tick
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.runtime.state import SCHEMAS, State
from sentinel.store import checkpoint
from sentinel.visitors import views
from tests.store.make_first_format import FOLDER, HITS, KEPT, NOW, SETTINGS, STREAM
from tests.support import traffic, weeks
from tests.support.stream import START, opened, points


def test_a_state_folder_of_the_first_format_still_opens(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOW)  # or its mute would have ended
    with opened(shutil.copytree(FOLDER, tmp_path / "state"), SETTINGS) as (pipeline, _):
        with pipeline.visitors() as tracker:
            [site], [worst] = views.sites(tracker), views.ranked(tracker, limit=1)
        assert (site.requests, site.visitors) == (len(HITS), 16)
        assert (worst.visitor, worst.flagged) == ("203.0.113.9", True)
        with pipeline.taught() as taught:
            [model] = taught.models.views_of("memory", ["web1"])
            assert [example.cause for example in taught.causes.examples.values()] == ["backup"]
        assert model.rows == KEPT - 3  # the first of the broken minutes were taken for a glitch
        others = 40 + 4 * 5  # of the two other hosts, and five minutes of the site's rates
        assert points(pipeline) == 2 * KEPT + others
        assert pipeline.session(BrokerSettings(broker="mqtt://localhost")).topics == ("metrics/#", "#")
        with pipeline.reading() as engine:
            assert set(engine.registry.entity_rows) == {"web1", "web2", "shop"}
            assert engine.alerts.excuses.muted_entities == {"web2": NOW + 60}
            [closed], [active] = engine.alerts.closed, engine.alerts.active()
        assert (closed.feedback, active.entity, active.blame[0].series) == ("real", "web1", "cpu")
        pipeline.take(STREAM, NOW)
        assert points(pipeline) == 2 * len(STREAM) + others
        with pipeline.reading() as engine:
            assert [alert.id for alert in engine.alerts.active()] == [active.id]


def test_its_visitors_keep_their_reasons_and_kinds_and_newcomers_are_judged_at_once():
    with (FOLDER / "checkpoint-0000000001").open("rb") as file:
        tracker = State(checkpoint.decode(file, SCHEMAS)).tracker
    [site], [worst] = views.sites(tracker), views.ranked(tracker, limit=1)
    assert worst.reason.startswith("40 requests in 19 s: 100% not found or refused (typical: 1%)")
    assert not site.learning and sum(site.kinds.values()) == site.judged - site.flagged > 0
    assert all("browsers" in kind for kind in site.kinds)
    traffic.feed(
        tracker, traffic.scraper("203.0.113.10", HITS[-1].time) + traffic.gallery("192.0.2.1", HITS[-1].time, 9)
    )
    assert [views.find(tracker, "shop", name).flagged for name in ("203.0.113.10", "192.0.2.1")] == [True, False]


def test_its_outbox_still_holds_what_was_not_sent(tmp_path):
    with opened(shutil.copytree(FOLDER, tmp_path / "state")) as (pipeline, _), pipeline.outbox() as outbox:
        assert set(outbox.queues) == {"mqtt", "webhook"}
        assert [notice.change for notice in outbox.queues["mqtt"].oldest()] == ["resolved", "opened"]


@pytest.fixture
def upgraded(tmp_path):
    """An engine that format 1 stored after 18 days, and a function that goes on with the readings of some days."""
    times, values = weeks.readings()
    with opened(shutil.copytree(FOLDER.with_name("state-1-weeks"), tmp_path / "state")) as (pipeline, _):

        def go_on(until, **broken):
            days = (times - weeks.MONDAY) / weeks.DAY
            for name, (first, last, factor) in broken.items():
                values[(days >= first) & (days < last), weeks.NAMES.index(name)] *= factor
            rows, batch = (days >= weeks.STORED_DAYS) & (days < until), Batch(2e9)
            batch.add_table(Shape("host", weeks.NAMES), times[rows], values[rows])
            with pipeline.reading() as engine:
                return engine.feed(batch, trace=True)

        yield go_on


def test_its_days_and_weeks_are_known_and_nothing_alerts_while_the_rest_warms_up(upgraded):
    outcome = upgraded(28)  # with two weekends, and the job on each night
    assert not np.isnan(outcome.verdicts.score).any()
    assert outcome.events == []


@pytest.mark.parametrize(("name", "factor"), [("visitors", 0.2), ("volts", 0.83), ("latency", 10)])
def test_an_outage_in_the_first_hour_after_the_upgrade_pages(upgraded, name, factor):
    events = upgraded(18.6, **{name: (18.42, 18.45, factor)}).events
    assert [event.alert.blame[0].series for event in events if event.change == "escalated"] == [name]


def test_a_muted_incident_of_silent_hosts_pages_when_its_mute_ends(tmp_path, monkeypatch):
    """Six hosts had stopped, and `(fleet)` was muted until 90 minutes after `START`."""
    monkeypatch.setattr("time.time", lambda: START + 1900.0)
    with opened(shutil.copytree(FOLDER.with_name("state-1-muted"), tmp_path / "state")) as (pipeline, _):
        for minute, paging in ((32, []), (33, []), (34, []), (89, []), (90, [("(fleet)", 6)])):
            pipeline.submit(Tick(START + 60.0 * minute, 60))
            with pipeline.reading() as engine:
                assert [
                    (one.entity, one.size) for one in engine.alerts.active() if one.severity == "critical"
                ] == paging
