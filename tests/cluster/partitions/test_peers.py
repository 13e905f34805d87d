"""The peers of an entity lie in other partitions."""

import random

from sentinel.cluster.partitions.peer_comparison import compare
from sentinel.cluster.routing.partitioner import partition_of
from sentinel.common.samples import Batch, Shape
from tests.cluster.partitions.test_incidents import PARTITIONS, Cluster


class Everyone:
    def __init__(self, replicas):
        self.replicas = replicas

    def poll(self, query, _):
        return {replica.number: query.answer(replica) for replica in self.replicas}


def test_an_outlier_is_found_across_partitions_and_reported_through_its_own_log():
    cluster, noise = Cluster(12), random.Random(0)
    for minute in range(40):
        cluster.now += 60
        for host in cluster.hosts:
            batch = Batch(cluster.now)
            batch.add_row(Shape(host, ("latency",)), cluster.now, [noise.gauss(240 if host == "web3" else 80, 5)])
            cluster.replicas[partition_of(host, PARTITIONS)].apply_early(batch)
        for number, result in compare(Everyone(cluster.replicas), cluster.now).items() if minute % 5 == 0 else ():
            cluster.write(number, [result])
    with cluster.replicas[partition_of("web3", PARTITIONS)].reading() as engine:
        [alert] = engine.alerts.open["peer"].values()
    assert (alert.entity, alert.blame[0].peers) == ("web3", 11)
