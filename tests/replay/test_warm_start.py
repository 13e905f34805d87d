import json

import pytest
from typer.testing import CliRunner

from sentinel.cli import build_app
from sentinel.common.errors import UserError
from tests.support.histories import write_table
from tests.support.stream import START, WARM, minutes, opened, points

STREAM = minutes(WARM + 5, broken=range(WARM, WARM + 5))


def replay(*arguments):
    return CliRunner().invoke(build_app(), ["replay", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def files(tmp_path):
    def table(host):
        rows = [json.loads(message.payload).values() for message in STREAM[: 2 * WARM] if message.topic.endswith(host)]
        return write_table(tmp_path / f"{host}.csv", ["time", "cpu", "memory"], list(map(list, rows)))

    return [table("web1"), table("web2")]


def test_the_daemon_judges_its_first_samples_by_the_history(tmp_path, files):
    assert "now holds 4 series" in replay(*files, "--state", tmp_path / "state").stderr
    with opened(tmp_path / "state") as (pipeline, _):
        pipeline.take(STREAM[2 * WARM :], START + 86_400.0)
        with pipeline.reading() as engine:
            assert [(alert.entity, alert.start) for alert in engine.alerts.active()] == [("web1", START + 60 * WARM)]


def test_history_adds_to_the_state_and_is_learned_once(tmp_path, files):
    for file in files:
        replay(file, "--state", tmp_path / "state")
    assert "nothing new was learned" in replay(*files, "--state", tmp_path / "state").stderr
    with opened(tmp_path / "state") as (pipeline, _):
        assert points(pipeline) == 4 * WARM
        with pytest.raises(UserError, match="another Sentinel"):
            replay(*files, "--state", tmp_path / "state")


def test_only_the_flag_makes_replay_touch_a_state_folder(tmp_path, files, monkeypatch):
    monkeypatch.setenv("SENTINEL_STATE", str(tmp_path / "state"))
    assert replay(files[0]).exit_code == 0
    assert not (tmp_path / "state").exists()
