from sentinel.cluster import merge, scrape
from tests.support.source import EngineSource

ABOUT_ONE_SUBJECT = {"entity", "entity/charts", "forget", "mute", "visitor"}


def test_every_route_is_merged_or_is_about_one_subject():
    """Or a worker would give one partition's answer for the whole cluster's."""
    paths = {rule.rule for rule in EngineSource().client.application.url_map.iter_rules()}
    unnamed = {path.removeprefix("/api/") for path in paths if path.startswith("/api/") and "<" not in path}
    assert unnamed - ABOUT_ONE_SUBJECT == {path.removeprefix("/api/") for path in (*merge.OF_JSON, merge.OF_LINES)}


def test_an_incident_in_two_partitions_is_two_samples_and_an_entity_keeps_its_labels():
    head = b"# HELP sentinel_alert_active Open.\n# TYPE sentinel_alert_active gauge\n"
    fleet, host = b'sentinel_alert_active{entity="(fleet)"} 1\n', b'sentinel_alert_active{entity="a"} 1\n'
    labelled = [fleet.replace(b"}", b',partition="%d"}' % number) for number in (0, 1)]
    assert scrape.combine(head, {0: head + fleet, 1: head + fleet + host}, {}) == b"".join([head, *labelled, host])
