import shutil

from sentinel.ingest.broker_settings import BrokerSettings
from tests.store.make_first_format import FOLDER, KEPT, NOW, STREAM
from tests.support.stream import opened, points


def test_a_state_folder_of_the_first_format_still_opens(tmp_path):
    with opened(shutil.copytree(FOLDER, tmp_path / "state")) as (pipeline, _):
        assert points(pipeline) == 2 * KEPT + 40
        assert pipeline.session(BrokerSettings(broker="mqtt://localhost")).topics == ("metrics/#", "#")
        with pipeline.reading() as engine:
            assert set(engine.registry.entity_rows) == {"web1", "web2"}
            assert engine.book.muted_until == {"web2": NOW + 60}
            [closed], [active] = engine.book.closed, engine.book.active()
        assert (closed.feedback, active.entity, active.blame[0].series) == ("real", "web1", "cpu")
        pipeline.take(STREAM, NOW)
        assert points(pipeline) == 2 * len(STREAM) + 40
        with pipeline.reading() as engine:
            assert [alert.id for alert in engine.book.active()] == [active.id]
