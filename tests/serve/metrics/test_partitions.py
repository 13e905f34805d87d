from dataclasses import replace

from sentinel.engine.intake import Fate
from tests.support.source import EngineSource


def test_an_incident_in_two_partitions_is_two_samples_and_an_entity_keeps_its_labels():
    first, second = EngineSource(), EngineSource()
    for source, hosts in ((first, "abc"), (second, "def")):
        for host in hosts:
            source.break_down(host)
    first.view_each = lambda view: {0: view(first), 1: view(second)}
    lines = first.client.get("/metrics").text.splitlines()

    def labels(name):
        return [line.removeprefix(name).rpartition(" ")[0] for line in lines if line.startswith(name + "{")]

    def active(partition, hosts):
        [incident] = (first, second)[partition].engine.alerts.incidents
        yield f'{{entity="(fleet)",partition="{partition}",kind="fleet",severity="warning",alert_id="{incident}"}}'
        yield from (f'{{entity="{host}",kind="anomaly",severity="warning"}}' for host in hosts)

    assert labels("sentinel_alert_active") == [*active(0, "abc"), *active(1, "def")]
    assert labels("sentinel_points_total") == ['{partition="0"}', '{partition="1"}']
    assert len(lines) == len(set(lines))


def test_a_worker_counts_the_series_limit_once_and_by_partition():
    source = EngineSource()
    health = replace(source.health(), rejected={"malformed": 2, "series_limit": 5})
    source.health, source.view_each = lambda: health, lambda view: {3: view(source)}
    with source.reading() as engine:
        engine.fates[Fate.SERIES_LIMIT] = 5
    assert set(source.client.get("/metrics").text.splitlines()) >= {
        'sentinel_rejected_total{reason="malformed"} 2',
        'sentinel_rejected_total{reason="series_limit"} 0',
        'sentinel_rejected_total{partition="3",reason="series_limit"} 5',
    }
    assert source.client.get("/api/status").json["rejected"] == {"series_limit": 5, "malformed": 2}
