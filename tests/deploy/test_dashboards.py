import json
import re
import time

import httpx
import pytest

from deploy.grafana.build import FOLDER, render
from sentinel.ingest.mqtt.settings import BrokerSettings
from tests.support.daemon import Daemon
from tests.support.dashboards import BOARDS, check_panels, choices, queries
from tests.support.listening import publish
from tests.support.programs import SENTINEL
from tests.support.prometheus import CONFIG, Prometheus

AWKWARD = ['a"} or vector(1) #', "a\\", "it's (a.*|b)/[c]", "a`} or vector(1) #"]
NOT_IN_THE_DEMO = ("No state is kept", "No destination is set")
SECOND_DAEMON = """
state.checkpoint_seconds = 1
[[ingest.rules]]
topic = "awkward"
entity = "{host}"
[[notify.mqtt]]
"""


def test_the_committed_json_is_current():
    assert {file: file.read_text() for file in FOLDER.iterdir()} == render(), "run: python -m deploy.grafana.build"


@pytest.mark.parametrize("name", BOARDS)
def test_panels_fit_the_grid_and_every_variable_is_quoted(name):
    cells = [
        (place["x"] + x, place["y"] + y)
        for place in (panel["gridPos"] for panel in BOARDS[name]["panels"])
        for x in range(place["w"])
        for y in range(place["h"])
    ]
    assert len(set(cells)) == len(cells) and max(cells)[0] == 23
    notes = [note["expr"] for note in BOARDS[name].get("annotations", {}).get("list", ())]
    for expr in [expr for *_, expr in queries(BOARDS[name])] + notes:
        assert "$" not in re.sub(r'=~`\$\{\w+:regex\}`|\$__rate_interval|\$__range|"\$1"', "", expr)


def test_every_query_returns_data(tmp_path, mosquitto):
    (tmp_path / "sentinel.toml").write_text(SECOND_DAEMON)
    arguments = ("--broker", mosquitto.url, "--config", tmp_path / "sentinel.toml")
    with Daemon(tmp_path, command=(*SENTINEL, "demo")) as demo, Daemon(tmp_path, *arguments) as second:
        prometheus, config = Prometheus(tmp_path, demo), tmp_path / CONFIG.name
        config.write_text(config.read_text().replace(f'{demo.port}"', f'{demo.port}", "127.0.0.1:{second.port}"'))
        with prometheus:
            rows = [{"time": time.time() - 99 + n, "x": n % 7, "y": n % 7 * 2 + n % 2} for n in range(99)]
            for name in AWKWARD:
                body = json.dumps([row | {"host": name} for row in rows]).encode()
                publish(BrokerSettings(broker=mosquitto.url), [body], "awkward")
            httpx.post(f"{demo.url}/api/events", json={"match": "web-*"}, trust_env=False).raise_for_status()
            in_the_demo = [f"127.0.0.1:{demo.port}"]
            check_panels(
                prometheus,
                "web-1",
                lambda excuse: None if excuse in NOT_IN_THE_DEMO else in_the_demo,
                ["Not a cluster"],
            )
            check_names(prometheus)


def check_names(prometheus):
    *safe, unsafe = AWKWARD
    offered = choices(prometheus, BOARDS["entity"], series=[])["entity"]
    assert set(safe) < set(offered) and unsafe not in offered
    for name in safe:
        assert choices(prometheus, BOARDS["entity"], entity=[name])["series"] == ["x", "y"]
    [expr] = [expr for title, _, expr in queries(BOARDS["fleet"]) if title == "Entities by score"]
    links = {labels["entity"]: labels.get("link") for labels, _ in prometheus.query(expr)}
    assert [links[name] for name in AWKWARD] == [*safe, None]
