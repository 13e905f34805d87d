"""Incidents across partitions, with the logs in memory, so that updates can be lost, late and repeated."""

import random

import pytest

from sentinel.cluster.keyring import Keyring
from sentinel.cluster.partitions.incident_views import PollAlerts
from sentinel.cluster.partitions.reconcile import COORDINATOR, reconcile
from sentinel.cluster.partitions.replica import Replica
from sentinel.cluster.rabbitmq.frames import Chunk
from sentinel.cluster.routing import records
from sentinel.cluster.routing.partitioner import partition_of
from sentinel.cluster.settings import ClusterSettings
from sentinel.config import Settings
from sentinel.engine.alerts.alert import FLEET, Blamed
from sentinel.engine.alerts.timeline import Account
from sentinel.engine.commands import ModelAlert, Mute, Pause, Tick
from sentinel.ingest.decode.dispatch import Dispatcher
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.mqtt.message import Message
from sentinel.notify.outbox import Reroute
from sentinel.supervised.spec import declare
from tests.support.stream import START

PARTITIONS = ClusterSettings().partitions
ONE_PAGE = [("opened", FLEET), ("resolved", FLEET)]


class Cluster:
    def __init__(self, size, others=()):
        self.now, self.hosts = float(START), [f"web{number}" for number in range(size)]
        self.replicas = [Replica.empty(number, Settings(), declare(())) for number in range(PARTITIONS)]
        self.everywhere(Reroute({"pager": "critical"}))
        for host in (*self.hosts, *others):
            self.hear(host)

    def hear(self, host):
        for batch in Dispatcher(Settings()).decode([Message(f"metrics/{host}", b'{"a": 1}')], self.now):
            self.replicas[partition_of(host, PARTITIONS)].apply_early(batch)

    def write(self, number, entries):
        replica, message = self.replicas[number], records.encode(records.ControlRecord.of(0, entries))
        chunk = Chunk(replica.reader.position.offset, 1, self.now, len(message).to_bytes(4) + message)
        replica.read([chunk], Keyring(), Rejections(), 0)
        assert not replica.reader.lost

    def everywhere(self, *entries):
        for number in range(PARTITIONS):
            self.write(number, entries)

    def report(self, hosts, summary="too hot"):
        """Each alert asks to page as it opens. Without a summary it closes."""
        for host in hosts:
            self.write(partition_of(host, PARTITIONS), [ModelAlert(host, self.now, summary, pages=True)])

    def updates(self, absent=()):
        return reconcile(
            {replica.number: PollAlerts().answer(replica) for replica in self.replicas if replica.number not in absent},
            PARTITIONS,
        )

    def run(self, seconds, absent=()):
        for second in range(seconds):
            self.now += 1
            self.everywhere()
            for number, some in self.updates(absent).items() if second % 2 else ():
                self.write(number, some)

    def move(self):
        self.replicas = [Replica.restore(replica.number, replica.save()[0]) for replica in self.replicas]

    def pages(self):
        notices = []
        for replica in self.replicas:
            with replica.outbox() as outbox:
                notices += outbox.queues["pager"].waiting.values()
        return [(notice.change, notice.alert.entity) for notice in notices]

    def firing(self):
        pages = []
        for replica in self.replicas:
            with replica.outbox() as outbox:
                pages += outbox.queues["pager"].firing()
        return pages

    def active(self):
        alerts = {}
        for replica in self.replicas:
            with replica.reading() as engine:
                alerts.update((repr(alert), alert) for alert in engine.alerts.active())
        return sorted(alerts.values(), key=lambda alert: alert.entity)


@pytest.mark.parametrize("size", [3, 8, 30, 300])
@pytest.mark.parametrize("seed", range(2))
def test_a_fleet_of_any_size_pages_once_through_moves_and_stale_orders(size, seed):
    cluster, rng, stale = Cluster(size), random.Random(seed), []
    hosts = rng.sample(cluster.hosts, size)
    for wave in range(3):
        cluster.report(hosts[wave::3])
        cluster.move()
        stale += cluster.updates().items()
        cluster.run(rng.choice([0, 2]))
    cluster.run(12)
    incident, *members = cluster.active()
    assert (incident.severity, f"on {size} entities" in incident.summary) == ("critical", True)
    assert [(member.incident, member.severity) for member in members] == [(incident.id, "warning")] * size
    assert cluster.updates() == {}

    cluster.report(hosts[: size // 2], "")
    cluster.run(2)
    assert cluster.pages() == ONE_PAGE[:1]
    cluster.report(hosts, "")
    cluster.run(2)
    for number, some in stale:
        cluster.write(number, some)
    cluster.run(4)
    assert (cluster.pages(), cluster.active(), cluster.updates()) == (ONE_PAGE, [], {})


def test_an_incident_that_the_partitions_found_by_themselves_counts_all_their_members():
    cluster = Cluster(300)
    cluster.report(cluster.hosts)
    cluster.run(4)
    assert cluster.active()[0].title == "A taught model alerts on 300 of 300 web hosts since 00:00 UTC"
    cluster.report(cluster.hosts, "hotter")
    cluster.run(2)
    assert (
        cluster.active()[0].summary
        == "model on 300 entities at once. 00:00 UTC, 300 of 300 web hosts, such as web0: hotter"
    )
    assert cluster.updates() == {}


def test_an_incident_that_was_stored_without_its_account_keeps_its_summary_and_still_grows():
    cluster = Cluster(30)
    cluster.report(cluster.hosts[1:])
    cluster.run(4)
    before = cluster.active()[0].summary
    for replica in cluster.replicas:
        with replica.reading() as engine:
            [incident] = engine.alerts.incidents.values()
            incident.account, incident.onsets = Account(), {}
    assert (cluster.updates(), cluster.active()[0].summary) == ({}, before)
    cluster.report(["web0"])
    cluster.run(4)
    assert cluster.active()[0].summary == "model on 30 entities at once. 00:00 UTC, web0: too hot"
    assert cluster.updates() == {}


def test_separate_faults_each_page_even_if_they_are_over_at_once():
    cluster = Cluster(30)
    cluster.report(["web1", "web2"])
    cluster.report(["web2"], "")
    cluster.move()
    cluster.run(10)
    assert sorted(cluster.pages()) == [("opened", "web1"), ("opened", "web2"), ("resolved", "web2")]


def test_a_fault_long_after_the_incident_began_pages_too():
    cluster = Cluster(30)
    cluster.report(cluster.hosts[1:])
    cluster.run(4)
    cluster.now += 1000
    cluster.report(["web0"])
    cluster.run(10)
    assert sorted(cluster.pages()) == [("opened", FLEET), ("opened", "web0")]


def test_an_incident_does_not_end_while_a_partition_is_not_heard():
    cluster = Cluster(30)
    cluster.report(cluster.hosts)
    cluster.run(4)
    cluster.report(cluster.hosts, "")
    cluster.run(4, absent=[COORDINATOR + 1])
    assert cluster.pages() == ONE_PAGE[:1]
    cluster.run(2)
    assert cluster.pages() == ONE_PAGE


def test_an_incident_that_came_and_went_between_two_polls_is_told_once():
    cluster = Cluster(300)
    cluster.report(cluster.hosts)
    cluster.report(cluster.hosts, "")
    cluster.run(4)
    assert (cluster.pages(), cluster.active()) == (ONE_PAGE, [])


def test_a_muted_incident_stays_muted():
    cluster = Cluster(8)
    cluster.report(cluster.hosts)
    cluster.run(4)
    cluster.everywhere(Mute(FLEET, cluster.now + 3600))
    cluster.report(cluster.hosts)
    cluster.run(10)
    assert (cluster.pages(), {alert.severity for alert in cluster.active()}) == (ONE_PAGE, {"warning"})


@pytest.mark.parametrize("size", [8, 100])
def test_a_fleet_that_reports_seldom_and_out_of_step_goes_silent_as_one(size):
    cluster, cadence = Cluster(size), 1800
    for second in range(cadence, 15 * cadence, 60):
        cluster.now = START + float(second)
        for number, host in enumerate(cluster.hosts):
            if second < 7 * cadence and second % cadence == number * 30 // size * 60:
                cluster.hear(host)
        for replica in cluster.replicas:
            replica.apply_early(Tick(cluster.now, 60))
        for number, some in cluster.updates().items():
            cluster.replicas[number]._apply(some, is_news=False)
    incident, *members = cluster.active()
    assert [member.incident for member in members] == [incident.id] * size
    assert [page.grew_into or page.id for page in cluster.firing()].count(incident.id) == 1
    assert len(cluster.firing()) <= 4, "as from a daemon, those that fall due before five have opened page singly"


def test_a_muted_incident_covers_its_own_members_in_every_partition_and_no_others():
    cluster = Cluster(60)
    web, db = cluster.hosts[:30], cluster.hosts[30:]
    cluster.report(web)
    cluster.run(12)
    incident = cluster.active()[0]
    cluster.everywhere(Mute(incident.id, cluster.now + 30, cluster.now))
    cluster.report(db)
    cluster.run(12)
    assert cluster.pages() == [*ONE_PAGE, ONE_PAGE[0]]
    assert [alert.size for alert in cluster.active() if alert.kind == "fleet"] == [30, 30]
    cluster.report(web[2:] + db, "")
    cluster.move()
    cluster.run(12)
    assert cluster.pages() == ONE_PAGE * 2
    cluster.run(10)
    assert sorted(cluster.pages()) == sorted([*ONE_PAGE * 2, ("opened", "web0"), ("opened", "web1")])


def test_two_muted_incidents_stay_apart_when_one_mute_ends():
    cluster = Cluster(60)
    for hosts, seconds in ((cluster.hosts[:30], 20), (cluster.hosts[30:], 500)):
        cluster.report(hosts)
        cluster.run(12)
        incident = max((alert for alert in cluster.active() if alert.kind == "fleet"), key=lambda alert: alert.start)
        cluster.everywhere(Mute(incident.id, cluster.now + seconds, cluster.now))
    cluster.run(16)
    incidents = sorted((alert.start, alert.size, alert.severity) for alert in cluster.active() if alert.kind == "fleet")
    assert [each[1:] for each in incidents] == [(30, "critical"), (30, "warning")]
    assert cluster.updates() == {}


def test_an_incident_stops_paging_while_its_members_in_all_partitions_are_in_maintenance():
    cluster = Cluster(30)
    cluster.report(cluster.hosts)
    cluster.run(12)
    cluster.everywhere(Pause("web1*", cluster.now, cluster.now + 20))
    cluster.run(4)
    assert cluster.pages() == ONE_PAGE[:1]
    cluster.everywhere(Pause("web*", cluster.now, cluster.now + 16))
    cluster.run(6)
    assert cluster.pages() == ONE_PAGE
    cluster.run(30)
    assert cluster.pages() == [*ONE_PAGE, ONE_PAGE[0]]


@pytest.mark.parametrize("database", ["db1", "db2", "db3"])  # in different partitions
@pytest.mark.parametrize("recovers_first", ["database", "web"])
def test_a_page_grows_into_the_incidents_in_whichever_partition_it_is(database, recovers_first):
    cluster = Cluster(40, [database])
    cluster.report([database])
    cluster.run(12)
    cluster.now += 600
    cluster.report(cluster.hosts)
    stale = list(cluster.updates().items())
    cluster.run(2)
    cluster.move()
    cluster.run(12)
    for number, some in stale:
        cluster.write(number, some)
    cluster.run(4)
    [page] = cluster.firing()
    assert page.title == f"A taught model alerts on 40 of 40 web hosts since 00:10 UTC; {database} went wrong first"
    assert (page.size, cluster.updates()) == (41, {})
    assert [alert.kind for alert in cluster.active() if alert.severity == "critical"] == ["fleet"]
    first, last = ([database], cluster.hosts) if recovers_first == "database" else (cluster.hosts, [database])
    cluster.report(first, "")
    cluster.run(6)
    assert cluster.pages() == [("opened", database), ("updated", database)]
    cluster.report(last, "")
    cluster.run(6)
    assert cluster.pages()[2:] == [("resolved", database)]
    assert not [alert for alert in cluster.active() if alert.kind != "broker"]  # these logs bring no samples


@pytest.mark.parametrize(("later", "pages"), [(900, 1), (1500, 2)])
def test_a_second_wave_is_part_of_the_page_only_if_it_follows_soon(later, pages):
    databases = [f"db{number}" for number in range(30)]
    cluster = Cluster(30, databases)
    cluster.report(databases)
    cluster.run(12)
    cluster.now += later
    cluster.report(cluster.hosts)
    cluster.run(4, absent=[3])
    cluster.run(14)
    assert (len(cluster.firing()), sum(page.size for page in cluster.firing()), cluster.updates()) == (pages, 60, {})
    cluster.report(databases + cluster.hosts, "")
    cluster.run(6)
    assert (cluster.firing(), cluster.active()) == ([], [])


def test_one_group_of_a_large_fleet_is_an_incident_that_takes_in_no_bystander():
    cluster = Cluster(20, [f"cache{number}" for number in range(980)])
    cluster.report(cluster.hosts)
    cluster.run(14)
    cluster.now += 120
    cluster.report(["cache7"])
    cluster.run(12)
    assert sorted(page.title.partition(" since")[0] for page in cluster.firing()) == [
        "A taught model alerts on 20 of 20 web hosts",
        "A taught model alerts on cache7",
    ]


@pytest.mark.parametrize("again", [1, 12])
def test_an_incident_that_stays_open_hides_no_new_trouble_of_those_that_recovered(again):
    cluster = Cluster(20)
    cluster.report(cluster.hosts)
    cluster.run(12)
    cluster.report(cluster.hosts[:12], "")
    cluster.now += 3600
    cluster.report(cluster.hosts[:again])
    cluster.run(12)
    assert ([change for change, _ in cluster.pages()], len(cluster.firing())) == (["opened"] * 2, 2)


def slow(cluster, hosts, series="latency", pages=True):
    for host in hosts:
        alert = ModelAlert(host, cluster.now, "odd", blame=(Blamed(series, 900, 100, 90, 110),), pages=pages)
        cluster.write(partition_of(host, PARTITIONS), [alert])
    cluster.run(12)


@pytest.mark.parametrize(("recovered", "pages"), [(0, ONE_PAGE[:1]), (20, [*ONE_PAGE[:1], ("opened", "web0")])])
def test_a_latecomer_joins_while_most_of_its_group_has_the_same_trouble(recovered, pages):
    cluster = Cluster(30)
    slow(cluster, cluster.hosts[1:])
    cluster.report(cluster.hosts[1 : 1 + recovered], "")
    cluster.run(4)
    cluster.now += 1000
    slow(cluster, ["web0"])
    assert sorted(cluster.pages()) == pages


def test_but_not_while_only_another_group_has():
    caches = [f"cache{number}" for number in range(6)]
    cluster = Cluster(30, caches)
    slow(cluster, [*cluster.hosts, *caches])
    cluster.report(caches, "")
    cluster.run(4)
    cluster.now += 1000
    before = cluster.pages()
    slow(cluster, ["cache0"])
    assert sorted(cluster.pages()) == sorted([*before, ("opened", "cache0")])


def test_another_fault_that_a_page_takes_in_is_news():
    cluster = Cluster(30, ["mail"])
    slow(cluster, cluster.hosts)
    slow(cluster, ["mail"], "queue")
    [page] = cluster.firing()
    assert cluster.pages() == [("opened", FLEET), ("updated", FLEET)]
    assert ([route.update for route in page.routes], "mail" in page.title) == ([0, 1], True)
    assert cluster.updates() == {}


@pytest.mark.parametrize("others", [["mail"], ["mail", "queue"]])
def test_and_pages_by_itself_if_the_incident_is_muted(others):
    cluster = Cluster(30, others)
    slow(cluster, cluster.hosts)
    slow(cluster, others, "queue")
    cluster.everywhere(Mute(cluster.firing()[0].id, cluster.now + 3600, cluster.now))
    cluster.run(12)
    assert sorted(page.entity for page in cluster.firing()) == others
    assert cluster.updates() == {}


def test_a_wave_that_has_yet_to_ask_when_the_incident_is_muted_pages_once():
    caches = [f"cache{number}" for number in range(12)]
    cluster = Cluster(30, caches)
    slow(cluster, cluster.hosts)
    slow(cluster, caches, "queue", pages=False)
    cluster.everywhere(Mute(cluster.firing()[0].id, cluster.now + 3600, cluster.now))
    slow(cluster, caches, "queue")
    assert cluster.pages() == [*ONE_PAGE, ONE_PAGE[0]]
    assert sorted(alert.size for alert in cluster.active() if alert.kind == "fleet") == [12, 30]


def test_a_fault_that_came_first_pages_once_it_has_outlasted_the_muted_wave():
    def wait(minutes):
        for _ in range(minutes):
            cluster.now += 58
            cluster.run(2)

    def pages():
        return [page for page in cluster.firing() if page.kind != "broker"]  # this cluster has none

    cluster = Cluster(30, ["mail"])
    slow(cluster, ["mail"], "queue")
    wait(6)
    slow(cluster, cluster.hosts)
    [page] = pages()
    cluster.everywhere(Mute(page.grew_into, cluster.now + 3600, cluster.now))
    wait(6)
    assert not pages()
    cluster.report(cluster.hosts, "")
    cluster.move()
    wait(7)
    cluster.run(12)
    assert [page.entity for page in pages()] == ["mail"]
    assert cluster.updates() == {}
