"""A rollout's hosts lie in different partitions."""

import pytest

from sentinel.cluster.partitions import rollouts
from sentinel.cluster.partitions.incident_views import PollAlerts
from sentinel.cluster.routing.partitioner import partition_of
from sentinel.common.annotations import Annotate, Annotation
from sentinel.common.samples import STALE, Samples, Shape
from sentinel.engine.commands import ModelAlert, Tick
from tests.cluster.partitions.test_incidents import PARTITIONS, Cluster
from tests.cluster.partitions.test_peers import Everyone

APART = list({partition_of(f"web{n}", PARTITIONS): f"web{n}" for n in range(100)}.values())[:8]


def go_on(cluster, seconds):
    cluster.now += seconds
    for replica in cluster.replicas:  # in place of the ticks of a log whose inlets keep up
        replica.reader.ticked = cluster.now
        replica.apply_early(Tick(cluster.now, seconds))
    views = (everyone := Everyone(cluster.replicas)).poll(PollAlerts(), 0)
    for number, some in cluster.updates().items():
        cluster.write(number, some)
    for number, news in rollouts.follow(views, everyone, PARTITIONS).items():
        cluster.write(number, [news])


@pytest.mark.parametrize("is_last_broken", [False, True])
def test_a_rolling_deploy_that_is_recorded_without_its_length_pages_only_for_what_lasts(is_last_broken):
    cluster = Cluster(0)
    cluster.everywhere(Annotate(Annotation(cluster.now, "web*", text="v2")))
    for host in APART:
        cluster.report([host])
        for _ in range(12):
            go_on(cluster, 30)
        if not (is_last_broken and host == APART[-1]):
            cluster.write(partition_of(host, PARTITIONS), [ModelAlert(host, cluster.now)])
        go_on(cluster, 1)
        assert cluster.pages() == []
    for _ in range(30):
        go_on(cluster, 30)
    assert cluster.pages() == [("opened", APART[-1])] * is_last_broken
    assert rollouts.follow(Everyone(cluster.replicas).poll(PollAlerts(), 0), None, PARTITIONS) == {}


@pytest.mark.parametrize(("newcomers", "pages"), [(2, 0), (1, 2), (0, 2)])
def test_targets_that_are_dropped_while_down_page_unless_as_many_take_their_place(newcomers, pages):
    cluster, old, peer, new = Cluster(0), APART[:2], APART[2], APART[3 : 3 + newcomers]

    def scrape(host, up, load):
        samples = Samples(cluster.now)
        samples.add_each((Shape(host, ("up",)), Shape(host, ("load",))), cluster.now, (up, load))
        cluster.replicas[partition_of(host, PARTITIONS)].apply_early(samples)

    for number in range(-20, 32):
        for host in old if number <= 2 else ():
            scrape(host, *((1, 5) if number < 0 else (0 if number < 2 else STALE, STALE)))
        for host in (peer, *new * (number >= 1)):
            scrape(host, 1, 5)
        go_on(cluster, 15)
    assert len(cluster.pages()) == pages
