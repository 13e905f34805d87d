"""Series that the first format stored with their labels in their names."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel.config import load_settings
from sentinel.engine.alerts.alert import Event
from sentinel.ingest.mqtt.message import Message
from tests.support import federated
from tests.support.federated import IN_CHECKPOINT, KEPT, NOW
from tests.support.stream import opened


@pytest.fixture
def pipeline(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOW)
    (tmp_path / "sentinel.toml").write_text(federated.SETTINGS)
    folder = shutil.copytree(Path(__file__).parents[1] / "testdata/state-1-labels", tmp_path / "state")
    with opened(folder, load_settings(tmp_path / "sentinel.toml")) as (pipeline, _):
        yield pipeline


def take(pipeline, messages):
    pipeline.take([Message(*message) for message in messages], NOW)


def samples(pipeline, entity):
    with pipeline.reading() as engine:
        registry = engine.registry
        members = registry.members[registry.entity_rows[entity]]
        return {name: int(registry.series["samples"][slot]) for name, slot in members.items()}


@pytest.mark.parametrize(("host", "count"), [("web1", KEPT), ("web2", KEPT - IN_CHECKPOINT)])
def test_the_series_of_the_checkpoint_and_of_the_journal_go_on(pipeline, host, count):
    take(pipeline, federated.scrapes(host, [KEPT]))
    assert samples(pipeline, host) == dict.fromkeys(
        ["cpu", "memory", "sum", "up{job=nodes}", "up{job=probe}"], count + 1
    )
    with pipeline.reading() as engine:
        assert engine.registry.labels_of(host) == {"hall": "2", "team": "infra"}


def test_alerts_feedback_mutes_rules_and_models_follow(pipeline):
    take(pipeline, federated.scrapes("web1", [KEPT]))
    with pipeline.reading() as engine:
        (alert,), cpu = engine.alerts.closed, engine.registry.series[engine.registry.find("web1", "cpu")]
        assert (alert.blame[0].series, alert.summary.split()[0], alert.labels["team"]) == ("cpu", "cpu", "infra")
        assert "cpu" in engine.alerts.words["web1"][alert.id].deviations.keys() & engine.alerts.charts[alert.id].keys()
        assert (cpu["accepted_above"] > 500, cpu["min_deviation"], cpu["judged"]) == (True, 7, 1)
        assert engine.alerts.excuses.muted_entities == {"web1": NOW + 3600}
    with pipeline.taught() as taught:
        (again,) = taught.add_likely_causes([Event("updated", replace(alert, id="another", cause=None))])
        assert again.alert.likely_cause == "a backup"
        (before,) = taught.models.views_of("memory", ["web1"])
    take(pipeline, [("prometheus/web1", f"cpu 40 {NOW + 60:.0f}000\nmemory 60 {NOW + 60:.0f}000".encode())])
    with pipeline.taught() as taught:
        assert taught.models.views_of("memory", ["web1"])[0].rows == before.rows + 1


def test_graphite_series_move_to_their_hosts(pipeline):
    take(pipeline, federated.graphite([KEPT]))
    count = KEPT - IN_CHECKPOINT + 1
    assert [samples(pipeline, host) for host in ("db1", "db2")] == [{"mem.used": count}] * 2
    assert samples(pipeline, "db3") == {"cpu.usage_idle{cpu=cpu0}": count}
    with pipeline.reading() as engine:
        assert "prod" not in engine.entity_names
