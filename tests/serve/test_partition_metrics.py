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
        yield f'{{entity="(fleet)",partition="{partition}",kind="fleet",severity="warning"}}'
        yield from (f'{{entity="{host}",kind="anomaly",severity="warning"}}' for host in hosts)

    assert labels("sentinel_alert_active") == [*active(0, "abc"), *active(1, "def")]
    assert labels("sentinel_points_total") == ['{partition="0"}', '{partition="1"}']
    assert len(lines) == len(set(lines))
