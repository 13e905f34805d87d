"""Taught models, visitors and the survey of inputs in a real daemon, behind Mosquitto."""

import json
import random
import signal
import threading
import time

from sentinel.ingest.mqtt.message import Message
from tests.daemon.test_survival import kill, send
from tests.support import traffic
from tests.support.daemon import Daemon
from tests.support.programs import run_sentinel, wait_for
from tests.support.source import EngineSource

LOAD = '[[model]]\nname = "load"\nkind = "linear"\ninputs = ["requests"]\ntarget = "cpu"\nalert = true\n'
SCANNER = "203.0.113.9"


def ask(daemon, path):
    return json.loads(daemon.get(f"/api/{path}"))


def readings(host, count, broken=()):
    dice, messages = random.Random(0), []
    for at in range(count):
        requests = dice.uniform(100, 1000)
        cpu = 5 + 0.04 * requests + dice.gauss(0, 0.1) + 10 * (at in broken)
        body = {"time": traffic.START + 10 * at, "requests": requests, "cpu": cpu}
        messages.append(Message(f"metrics/{host}", json.dumps(body).encode()))
    return messages


def lines(hits):
    return [Message("visitors/shop", str(hit).encode()) for hit in hits]


def on_disk(folder, text):
    return any(text.encode() in file.read_bytes() for file in folder.iterdir())


def test_models_and_visitors_learn_each_message_once_through_kills(tmp_path, mosquitto):
    config = tmp_path / "sentinel.toml"
    config.write_text(
        f"[state]\nmax_journal_bytes = 20000\n[visitors]\nblock_list = true\n{LOAD}page_after_seconds = 0"
    )
    hits = sorted(traffic.people(60, 600, start=time.time() - 1200) + traffic.scanner(SCANNER, time.time() - 500, 80))
    metrics = readings("web1", len(hits), broken=range(len(hits) - 2, len(hits)))
    stream = [message for pair in zip(metrics, lines(hits), strict=True) for message in pair]
    unbroken = EngineSource()
    unbroken.configure(
        model=[{"name": "load", "kind": "linear", "inputs": ["requests"], "target": "cpu", "alert": True}]
    )
    for message in stream:
        unbroken.publish(message.topic, message.payload)

    with Daemon(tmp_path, "--broker", mosquitto.url, "--config", config, "--state", tmp_path / "state") as daemon:
        for half in (stream[: len(hits)], stream[len(hits) :]):
            before = daemon.metric("sentinel_visitor_requests_total") or 0
            sender = threading.Thread(target=send, args=(mosquitto, half, 0.0005))
            sender.start()
            wait_for(lambda before=before: (daemon.metric("sentinel_visitor_requests_total") or 0) > before + 50)
            kill(daemon)
            sender.join()
            daemon.start()
        wait_for(lambda: daemon.metric("sentinel_visitor_requests_total", site="shop") >= len(hits))
        [alert] = wait_for(lambda: [a for a in daemon.alerts() if (a["kind"], a["severity"]) == ("model", "critical")])
        for path in ("models", "visitors"):
            assert ask(daemon, path) == unbroken.client.get(f"/api/{path}").json
        assert alert["summary"].startswith("model load: cpu was")
        assert daemon.get("/api/block-list") == f"{SCANNER}\n"
        assert daemon.metric("sentinel_visitors_flagged", site="shop") == 1
        assert "requests_per_minute" in daemon.get("/api/entity?entity=shop")
        assert SCANNER not in daemon.get("/metrics") + daemon.log

        def act(*words):
            return run_sentinel(*words, "shop", SCANNER, "--daemon", daemon.url)

        assert act("known").returncode == 0 and daemon.get("/api/block-list") == ""
        assert act("known", "--undo").returncode == 0 and daemon.get("/api/block-list") == f"{SCANNER}\n"
        assert on_disk(tmp_path / "state", "/admin") and act("forget-visitor").returncode == 0
        wait_for(lambda: not on_disk(tmp_path / "state", SCANNER) and not on_disk(tmp_path / "state", "/admin"))
        assert "remembers no visitor" in act("known").stderr

        said = run_sentinel("feedback", alert["id"], "--cause", "backup", "--daemon", daemon.url)
        assert "'backup'" in said.stdout
        kill(daemon)
        daemon.start()
        send(mosquitto, readings("web2", 100, broken=(98, 99)))
        wait_for(lambda: "(likely cause: backup)" in daemon.log)
        causes = {a["entity"]: (a["cause"], a["likely_cause"]) for a in daemon.alerts() if a["kind"] == "model"}
        assert causes == {"web1": ("backup", None), "web2": (None, "backup")}


def test_reloads_change_models_and_take_visitors_off_the_disk(tmp_path, mosquitto):
    config, state = tmp_path / "sentinel.toml", tmp_path / "state"

    def reload(text, says="reloaded the settings"):
        count = daemon.log.count(says)
        config.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: daemon.log.count(says) > count)

    config.write_text("")
    (tmp_path / "key").write_text("a key that nobody guesses\n")
    with Daemon(tmp_path, "--broker", mosquitto.url, "--config", config, "--state", state) as daemon:
        event = Message("visitors/app", b'{"visitor": "annabel", "posts": 3}')
        send(mosquitto, [Message("metrics/web1", b'{"cpu": '), *lines(traffic.scanner(SCANNER, time.time())), event])
        wait_for(lambda: daemon.metric("sentinel_visitors") == 2 and on_disk(state, SCANNER))
        assert daemon.status("/api/block-list") == 404
        [broken, *others] = ask(daemon, "inputs")["topics"]
        assert (broken["topic"], list(broken["refusals"])) == ("metrics/web1", ["malformed"])
        assert [topic["topic"] for topic in others] == ["visitors/app", "visitors/shop"]

        reload(f'[visitors]\nhash_key_file = "key"\n{LOAD}')
        wait_for(lambda: not on_disk(state, SCANNER) and not on_disk(state, "annabel"))
        send(mosquitto, [*lines(traffic.people(20, 60, start=time.time() - 600)), *readings("web1", 100, (98, 99))])
        wait_for(lambda: daemon.metric("sentinel_alert_active", kind="model"))
        hashed = ask(daemon, "visitors")["visitors"][0]["visitor"]
        wait_for(lambda: on_disk(state, hashed) and not on_disk(state, "198.51") and not on_disk(state, "nobody"))

        reload('[[model]]\nname = "load"\nfile = "absent.model"', says=f"cannot read {tmp_path / 'absent.model'}")
        assert daemon.metric("sentinel_model_rows", model="load") == 98

        reload('[visitors]\nhash_key_file = "key"\nforget_after_seconds = 1')
        wait_for(lambda: daemon.metric("sentinel_visitors") == 0 and not on_disk(state, hashed))
        assert daemon.metric("sentinel_alert_active", kind="model") is None
        assert ask(daemon, "models")["models"] == []
        assert daemon.stop() == 0
    assert "Traceback" not in daemon.log
