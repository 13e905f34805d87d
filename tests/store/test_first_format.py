import shutil

from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.visitors import views
from tests.store.make_first_format import FOLDER, HITS, KEPT, NOW, SETTINGS, STREAM
from tests.support.stream import opened, points


def test_a_state_folder_of_the_first_format_still_opens(tmp_path):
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
            assert engine.alerts.muted_until == {"web2": NOW + 60}
            [closed], [active] = engine.alerts.closed, engine.alerts.active()
        assert (closed.feedback, active.entity, active.blame[0].series) == ("real", "web1", "cpu")
        pipeline.take(STREAM, NOW)
        assert points(pipeline) == 2 * len(STREAM) + others
        with pipeline.reading() as engine:
            assert [alert.id for alert in engine.alerts.active()] == [active.id]


def test_its_outbox_still_holds_what_was_not_sent(tmp_path):
    with opened(shutil.copytree(FOLDER, tmp_path / "state")) as (pipeline, _), pipeline.outbox() as outbox:
        assert set(outbox.queues) == {"mqtt", "webhook"}
        assert [notice.change for notice in outbox.queues["mqtt"].oldest()] == ["resolved", "opened"]
