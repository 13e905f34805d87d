"""Workers on one real RabbitMQ node. Each test has a cluster of its own there, and topics of its own."""

import asyncio
import json
import random
import re
import signal
import subprocess
import time
import urllib.error
from collections import Counter, deque
from contextlib import ExitStack, suppress

import httpx
import pytest

from sentinel.cluster.rabbitmq import checkpoints, topology
from sentinel.cluster.rabbitmq.checkpoints import Checkpoints
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.streams import Streams
from sentinel.cluster.routing.partitioner import partition_of
from sentinel.config import Settings, load_settings
from sentinel.engine.commands import Judge
from sentinel.ingest.mqtt.message import Message
from sentinel.queries.entities import GetEntity
from sentinel.runtime.pipeline import Pipeline
from sentinel.store.frames import DamagedError
from tests.support import remote_write, sparkplug, traffic
from tests.support.dashboards import BOARDS, check_panels, queries
from tests.support.programs import find_program, free_port, run_sentinel, wait_for
from tests.support.prometheus import promtool, watching
from tests.support.rabbitmq import PASSWORD, PUBLISHER, PUBLISHER_PASSWORD, USERNAME, RabbitMq
from tests.support.receivers import Hook
from tests.support.stream import START, WARM, lately, minutes
from tests.support.workers import Sender, Workers, as_json

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rabbitmq")
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={0} -keyout {0}.key"
    signed = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for name, more in (("ca", "-addext keyUsage=keyCertSign"), ("rabbit", signed), (USERNAME, signed)):
        command = [find_program("openssl"), *f"{make.format(name)} -out {name}.crt {more}".split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    files = {"cacertfile": "ca.crt", "certfile": "rabbit.crt", "keyfile": "rabbit.key"}
    with RabbitMq(folder, 1, {option: folder / name for option, name in files.items()}) as broker:
        yield broker


def send(broker, messages):
    with Sender(broker.nodes) as sender:
        sender.send([Message(each[0], each[1].encode()) if type(each) is tuple else each for each in messages])


def refusal(worker, *request, **headers):
    with pytest.raises(urllib.error.HTTPError) as raised:
        worker.api(*request, **headers)
    return raised.value.code, json.load(raised.value)["error"]


def scored(worker):
    return set(worker.by_label("entity", "sentinel_learning_progress_ratio")[0])


def test_any_worker_leads_to_every_entity_in_every_format(broker, tmp_path):
    model = '[[model]]\nname = "spread"\nkind = "gaussian"\nentity = "own*"\ninputs = ["cpu"]'
    wide = json.dumps({f"{'a_long_name_' * 12}{number}": number for number in range(9000)})  # over the largest frame
    rng = random.Random(1)
    hits = [hit for at in range(30) for hit in traffic.person(rng, f"203.0.113.{at}", traffic.START + at)]
    with Workers(tmp_path, broker, model, name="sentinel-formats") as workers:
        first, second = workers.add(), workers.add()
        send(
            broker,
            [
                *((f"metrics/own{number}.example.com", '{"cpu": 1}') for number in range(8)),
                ("metrics/10.0.0.7/cpu", "21.5"),
                ("metrics/wide", wide),
                ("metrics/broken", "{"),
                ("collectd/db.example.com/load/load", f"{START}.250:0.8:0.6:0.5\0"),
                ("telegraf/a.example.com/cpu", "cpu,host=a.example.com used=1\ncpu,host=b.example.com used=2"),
                ("telegraf/c.example.com/mem/used", "17"),
                ("visitors/shop.example.com", "\n".join(map(str, hits))),
            ],
        )
        workers.settle(among=(first, second))
        names = {f"own{number}.example.com" for number in range(8)} | {"10.0.0.7", "wide"}
        names |= {f"{host}.example.com" for host in ("db", "a", "b", "c")}
        assert (scored(first) ^ scored(second)) - {"shop.example.com"} == names
        for worker in (first, second):
            page = worker.get("/metrics")  # one scrape, since the site becomes an entity whenever its minute ends
            counted = sum(map(int, re.findall(r"(?m)^sentinel_entities\{.*\} (\d+)$", page)))
            assert counted == page.count("\nsentinel_learning_progress_ratio{") > 0
            promtool("check", "metrics", text=page)
            listing = worker.api("entities")
            assert {each["entity"] for each in listing["entities"]} - {"shop.example.com"} == names
            assert listing["total"] == len(listing["entities"])
            assert len(worker.api("entities?limit=3")["entities"]) == 3
            assert {worker.api(f"entity/charts?entity={name}")["entity"]["entity"] for name in names} == names
            assert worker.api("entity?entity=wide")["series_count"] == 9000
            [site] = worker.api("visitors")["sites"]
            assert (site["site"], site["requests"], site["visitors"]) == ("shop.example.com", len(hits), 30)
            assert worker.api("visitor?site=shop.example.com&visitor=203.0.113.3")["visitor"] == "203.0.113.3"
            assert worker.api("models")["models"][0]["total"] == 8
            assert worker.api("maintenance", {"match": "own*", "seconds": 60})["matched"] == 8
            assert refusal(worker, "entity?entity=nobody") == (404, "no entity is named 'nobody'")
            assert refusal(worker, "entities?limit=0")[0] == 400
            assert refusal(worker, "alerts", Origin="https://elsewhere.example")[0] == 403
            assert refusal(worker, "alerts", Host="elsewhere.example")[0] == 403
            assert "<html" in worker.get("/")
        assert all(first.api(f"entity?entity={name}")["maintenance_until"] for name in names if name.startswith("own"))
        send(broker, [Message("visitors/shop.example.com", traffic.log_of(traffic.scanner("192.0.2.9", time.time())))])
        odd, path = (
            {"site": "shop.example.com", "visitor": "192.0.2.9"},
            "visitor?site=shop.example.com&visitor=192.0.2.9",
        )
        wait_for(lambda: first.api("visitors")["sites"][0]["flagged"])
        assert second.api(path)["evidence"]["statuses"][0][0] == "404"
        assert not first.api("visitor/known", odd)["flagged"] and second.api(path)["known"]
        assert second.api("visitor/known", odd | {"known": False})["flagged"]
        assert first.api("visitor/forget", odd) == odd and refusal(second, path)[0] == 404
        assert first.api("inputs")["rejected"] == second.api("inputs")["rejected"] != {}
        first.api("mute", {"entity": "wide", "seconds": 600})
        assert [mute["subject"] for mute in second.api("mutes")] == ["own*", "wide"]
        assert second.api("inputs")["topics"][0]["refusals"]["malformed"]["text"] == "{"
        assert second.api("inputs?search=db.example")["topics"]
        first.api("forget", {"entity": "db.example.com"})
        assert not second.api("inputs?search=db.example")["topics"]

        workers.configure(f'http.token = "open sesame"\ndetection.rule = [{{entity = "wide", ignore = true}}]\n{model}')
        for worker in (first, second):
            worker.process.send_signal(signal.SIGHUP)
            wait_for(lambda worker=worker: "reloaded the settings" in worker.log)
        assert refusal(first, "entities")[0] == 401
        wait_for(lambda: first.api("entities?match=wide", Authorization="Bearer open sesame")["total"] == 0)
        assert "Traceback" not in workers.logs


def test_shards_that_reach_different_workers_are_judged_together(broker, tmp_path):
    hosts, began = [f"web{number}:9100" for number in range(6)], time.time() - 60

    def write(worker, entries, version):
        body, headers = remote_write.encode(entries, version), remote_write.headers(version)
        assert httpx.post(f"{worker.url}/api/v1/write", content=body, headers=headers).status_code == 204

    with Workers(tmp_path, broker, name="sentinel-pushes") as workers:
        first, second = workers.add(), workers.add()
        workers.settle()
        for number in (1, 2, 3):
            at, parts = began + 10 * number, [("bucket", {"le": "1"}, 0), ("count", {}, 20)]
            parts += [("bucket", {"le": "2"}, 20), ("bucket", {"le": "+Inf"}, 20), ("sum", {}, 30)]
            entries = [
                (remote_write.series(f"wait_{part}", host, **tags), (at, growth * number))
                for part, tags, growth in parts
                for host in hosts
            ]
            write(first, entries[:12], 1)
            write(second, entries[12:], 2)
        wide = [(remote_write.series("a_long_name_" * 12, "wide", n=str(n)), (began, 1.0)) for n in range(4000)]
        write(first, wide, 1)  # over the largest frame
        workers.settle(time.time() + 1)
        for host in hosts:
            found = {each["series"]: each["value"] for each in second.api(f"entity?entity={host}")["series"]}
            assert found == pytest.approx({"wait_count": 2, "wait:mean": 1.5, "wait:p95": 1.95})
        assert second.api("entity?entity=wide")["series_count"] == 4000


def test_a_partition_moves_with_its_alerts_feedback_and_receipts(broker, tmp_path):
    hosts = ("moving1", "moving2", "moving3", "moving4")
    stream = minutes(WARM + 120, hosts, broken=range(WARM, WARM + 30), start=lately())
    early, late = stream[: -100 * len(hosts)], stream[-100 * len(hosts) :]
    with Hook() as hook:
        more = f'mqtt.topics = ["metrics/+"]\nnotify.webhook = [{{url = "{hook.url}", min_severity = "warning"}}]'
        with Workers(tmp_path, broker, more, name="sentinel-moves", partitions=2) as workers:
            pair = workers.add(), workers.add()
            send(broker, [*early, ("other/topic", "1")])
            workers.settle(among=pair)
            owner, other = pair if partition_of(hosts[0], 2) in pair[0].partitions() else pair[::-1]
            [alert] = other.alerts()
            assert (alert["entity"], alert["active"]) == (hosts[0], True)
            assert (hosts[0] in scored(owner), hosts[0] in scored(other)) == (True, False)
            assert other.api(f"alerts/{alert['id']}/feedback", {"feedback": "real"})["feedback"] == "real"
            wait_for(lambda: hook.accepted and not workers.total("sentinel_notifications_waiting"))
            workers.settle()

            # A frozen owner loses the partition, and does no harm when it wakes.
            owner.process.send_signal(signal.SIGSTOP)
            try:
                assert other.alerts() == [alert | {"feedback": "real"}], "a list is whole, or refused"
            except urllib.error.HTTPError as error:
                assert error.code == 503
            wait_for(lambda: len(other.partitions()) == 2)
            assert other.alerts() == [alert | {"feedback": "real"}]
            send(broker, late)
            workers.settle(among=[other])
            wait_for(lambda: not other.metric("sentinel_notifications_waiting"))
            workers.settle(among=[other])  # a notice whose receipt is not yet in the log would come again
            owner.process.send_signal(signal.SIGCONT)
            wait_for(lambda: "gave up partition" in owner.log)
            workers.settle(among=pair)
            assert scored(owner) ^ scored(other) == set(hosts)

            # With every worker away, the checkpoints carry on.
            assert [worker.stop() for worker in pair] == [0, 0]
            last = workers.add()
            workers.settle()
            daemon = Pipeline(Settings())
            daemon.take(early, time.time())
            daemon.submit(Judge(alert["id"], "real"))
            daemon.take(late, time.time())
            with daemon.reading() as engine:
                assert last.api(f"alerts/{alert['id']}") == as_json(engine.alerts.by_id(alert["id"]))
            assert last.api(f"entity?entity={hosts[0]}") == as_json(GetEntity(hosts[0]).answer(daemon))
            assert last.metric("sentinel_checkpoint_time_seconds")
            assert last.metric("sentinel_points_total") == 2 * len(stream)
            assert last.metric("sentinel_rejected_total", reason="duplicate") == 0
            last.api("forget", {"entity": hosts[0]})
            wait_for(lambda: hook.accepted[-1]["change"] == "resolved")
            notices = [notice["id"] for notice in hook.accepted]
            assert len(notices) == len(set(notices))
            assert "Traceback" not in workers.logs


def test_an_incident_on_a_small_fleet_pages_once_and_the_dashboards_show_it(broker, tmp_path):
    hosts, rng, healthy = ["shop0", "shop1", "shop2", "shop3", "shop4", "shop5"], random.Random(1), 2000
    assert max(Counter(partition_of(host, 6) for host in hosts).values()) < 3, "too few for a partition to group"
    start = lately() - 60 * healthy

    def report(span, off_by=0):
        def row(minute):
            load = rng.uniform(39, 41)
            cpu, disk = load + rng.random() + off_by, 20 + minute / 400
            return {"time": start + 60 * minute, "cpu": cpu, "load": load, "disk_used_percent": disk}

        send(broker, [(f"metrics/{host}", json.dumps(list(map(row, span)))) for host in hosts])

    with ExitStack() as stack:
        pager, hook = stack.enter_context(Hook()), stack.enter_context(Hook())
        more = f"""
            mqtt.topics = ["metrics/+", "visitors/+", "sentinel/events"]
            notify.webhook = [{{url = "{hook.url}"}}]
            model = [{{name = "cpu", kind = "linear", entity = "shop0", inputs = ["load"], target = "cpu"}}]
        """
        workers = stack.enter_context(Workers(tmp_path, broker, more, name="sentinel-pages", partitions=6))
        pair = workers.add(), workers.add()
        _, prometheus = map(stack.enter_context, watching(tmp_path, pair, pager))
        send(broker, [Message("visitors/site", traffic.log_of(traffic.people(150, 30)))])
        report(range(healthy))
        deploy = {"match": "shop*", "text": "v2", "time": start + 60 * healthy}
        send(broker, [("sentinel/events", json.dumps(deploy))])
        workers.settle(among=pair)
        wait_for(prometheus.alertmanagers)  # or it would try again only a minute later
        report(range(healthy, healthy + 30), off_by=500)  # at one stroke, as after an outage of the workers
        wait_for(lambda: pager.accepted and hook.accepted)

        [incident] = [alert for alert in pair[0].api("alerts") if alert["kind"] == "fleet"]
        assert incident["event"].items() >= deploy.items() and incident["paged_at"] == deploy["time"] + 15 * 60
        note = pair[0].api("events", {"match": "shop*", "kind": "note", "time": time.time() - 60})
        assert (note["matched"], len(pair[1].api("events"))) == (len(hosts), 2)
        assert {one["entity"] for one in pair[0].api("capacity")["series"]} == set(hosts)
        assert [len(worker.api("forecast?entity=shop0&match=disk*")["forecasts"]) for worker in pair] == [1, 1]
        check_panels(prometheus, hosts[0])
        assert pair[1].api("events/delete", {"id": note["event"]["id"]}) == note["event"]
        assert [event["text"] for event in pair[0].api("events")] == ["v2"]
        figures = {title: expr for title, _, expr in queries(BOARDS["fleet"])}
        for title, right in {"Paging": 1, "Warnings": 6, "Entities": workers.total("sentinel_entities")}.items():
            wait_for(lambda title=title, right=right: prometheus.query(figures[title]) == [({}, right)])
        for worker in pair:
            incident, *members = worker.api("alerts?active=true")
            assert (incident["severity"], incident["summary"].split(".")[0]) == (
                "critical",
                "anomaly on 6 entities at once",
            )
            assert {member["entity"]: member["incident"] for member in members} == dict.fromkeys(hosts, incident["id"])

        pair[1].api(f"alerts/{incident['id']}/feedback", {"feedback": "real"})
        assert {alert["feedback"] for alert in pair[0].api("alerts?active=true")} == {"real"}
        report(range(healthy + 30, healthy + 130))
        assert hook.changes(2) == [("opened", "(fleet)"), ("resolved", "(fleet)")]
        wait_for(lambda: not pair[0].api("alerts?active=true"))
        pages = [alert["labels"]["alertname"] for page in pager.accepted for alert in page["alerts"]]
        assert pages == ["SentinelFleet"]
        assert "Traceback" not in workers.logs


def test_a_checkpoint_that_lacks_fragments_is_damaged_and_not_awaited_for_ever(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_PATIENCE", 0.3)
    settings = load_settings(Workers(tmp_path, broker).config, cluster=broker.url).cluster

    async def read():
        streams = Streams(settings)
        kept = Checkpoints(streams, ["sentinel-short-a", "sentinel-short-b"])
        try:
            await kept.write(deque([b"one", b"two"]), time.time())
            await streams.store("sentinel-short-a", checkpoints._FRAGMENT_COUNT, 5)
            for _ in range(100):
                with suppress(UnavailableError):
                    await kept.read("sentinel-short-a")
        finally:
            streams.close()

    with pytest.raises(DamagedError):
        asyncio.run(read())


def test_retention_that_outruns_the_workers_is_reported(broker, tmp_path):
    limits = {"partitions": 1, "inlets": 1, "retention_bytes": 1 << 20}
    with Workers(tmp_path, broker, 'mqtt.topics = ["flood/#"]', name="sentinel-small", **limits) as workers:

        def flood(first, count):
            padding = " " * 20_000
            send(broker, [("flood/a", f'{{"time": {START + at}, "v": 1{padding}}}') for at in range(first, count)])

        worker = workers.add()
        for first in range(0, 120, 30):  # more than is retained, but never that far ahead
            flood(first, first + 30)
            workers.settle()
        assert (worker.metric("sentinel_points_total"), worker.metric("sentinel_partition_lost_total")) == (120, 0)
        worker.stop()
        flood(120, 400)
        worker = workers.add()
        workers.settle()
        assert "before any worker read them" in worker.log
        assert worker.metric("sentinel_partition_lost_total") >= 400 - worker.metric("sentinel_points_total") > 0
        assert worker.metric("sentinel_partition_loss_time_seconds") == pytest.approx(time.time(), abs=120)


def test_tls_with_a_password_file_or_a_certificate_and_a_damaged_checkpoint(broker, tmp_path):
    [node] = broker.nodes
    url, ports = f"amqps://127.0.0.1:{node.amqps_port}", [node.stream_tls_port]
    with Workers(tmp_path, broker, url=url, name="sentinel-tls", stream_ports=ports) as workers:
        worker = workers.add(ready=False)
        wait_for(lambda: "is not trusted" in worker.log)
        assert worker.status("/readyz") == 503
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    secure = {"ca_file": str(broker.folder / "ca.crt"), "password": None, "password_file": "password"}
    more = 'mqtt.topics = ["secure/#"]'
    with Workers(
        tmp_path, broker, more, url, name="sentinel-tls", stream_ports=ports, partitions=1, **secure
    ) as workers:
        worker = workers.add()
        send(broker, [("secure/a/b", "1")])
        workers.settle()
        worker.stop()
        add_a_damaged_checkpoint(load_settings(workers.config, cluster=url).cluster)
        assert PASSWORD not in workers.logs
    certificate = {
        key: str(broker.folder / f"{USERNAME}.{end}") for key, end in (("cert_file", "crt"), ("key_file", "key"))
    }
    secure |= certificate | {"username": None, "password_file": None}
    with Workers(
        tmp_path, broker, more, url, name="sentinel-tls", stream_ports=ports, partitions=1, **secure
    ) as workers:
        worker = workers.add()
        workers.settle()
        assert "is damaged" in worker.log
        assert (worker.metric("sentinel_points_total"), worker.metric("sentinel_partition_lost_total")) == (1, 0)


def add_a_damaged_checkpoint(settings):
    async def write():
        streams = Streams(settings)
        await Checkpoints(streams, topology.Names(settings).checkpoints(0)).write(
            deque([b"not a checkpoint"]), time.time()
        )
        streams.close()

    asyncio.run(write())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"password": "not-the-password"}, "refused the login"),
        ({"url": "/elsewhere"}, "no virtual host 'elsewhere'"),
        ({"username": PUBLISHER, "password": PUBLISHER_PASSWORD}, "refused what the cluster needs"),
        ({"partitions": 3}, "cluster.partitions = 2 and cluster.inlets = 1"),
    ],
)
def test_a_mistake_stops_the_worker_with_its_cause(broker, tmp_path, changes, words):
    made = {"name": "sentinel-made", "partitions": 2, "inlets": 1}
    settings = load_settings(Workers(tmp_path, broker, **made).config, cluster=broker.url)
    topology.declare(settings.cluster, ["nothing"])
    changes = changes | {"url": broker.url + changes.get("url", "")}
    arguments = Workers(tmp_path, broker, **made | changes).arguments
    result = run_sentinel("run", *arguments, "--listen", f"127.0.0.1:{free_port()}")
    assert (result.returncode != 0, words in result.stderr) == (True, True), result.stderr
    assert "Traceback" not in result.stderr and "not-the-password" not in result.stderr


def test_sparkplug_keeps_its_order_and_its_aliases_when_a_worker_dies(broker, tmp_path):
    nodes = [f"edge{number}" for number in range(6)]
    first_words = ("node birth 1", "device birth", "data")
    stale = [("zigbee2mqtt/bulb", json.dumps({"brightness": level, "last_seen": START})) for level in (40, 0, 250)]
    with Workers(tmp_path, broker, name="sentinel-sparkplug") as workers:
        first = workers.add()
        send(broker, [*(sparkplug.message(name, node=node) for node in nodes for name in first_words), *stale])
        workers.settle()
        assert first.metric("sentinel_rejected_total", reason="unknown_alias") == 0
        first.kill()
        second = workers.add()
        send(
            broker, [sparkplug.message(name, node=node) for node in nodes for name in ("unknown alias", "node death 1")]
        )
        wait_for(lambda: second.metric("sentinel_alert_active", kind="silence") == 2 * len(nodes), 60)
        for entity, name, value in [("bulb", "brightness", 250), *((f"plant/{n}/pump", "flow", 9) for n in nodes)]:
            series = second.api(f"entity?entity={entity}")["series"]
            assert {each["series"]: each["value"] for each in series}[name] == value
