import json
import re
import time

import pytest

from deploy.grafana.build import FOLDER, render
from sentinel.ingest.broker_settings import BrokerSettings
from tests.support.daemon import Daemon
from tests.support.listening import publish
from tests.support.programs import SENTINEL, wait_for
from tests.support.prometheus import CONFIG, Prometheus

BOARDS = {file.stem: json.loads(file.read_text()) for file in FOLDER.glob("*.json")}
AWKWARD = ['a"} or vector(1) #', "a\\", "it's (a.*|b)/[c]", "a`} or vector(1) #"]
NOT_IN_THE_DEMO = ("No state is kept", "No destination is set")
SECOND_DAEMON = """
state.checkpoint_seconds = 1
[[ingest.rules]]
topic = "awkward"
entity = "{host}"
[[notify.mqtt]]
"""


def filled(expr, **variables):
    """As Grafana's `regex` format does it."""

    def as_regex(match):
        return "(" + "|".join(re.sub(r"[\\^$*+?.()|\[\]{}/]", r"\\\g<0>", value) for value in variables[match[1]]) + ")"

    return re.sub(r"\$\{(\w+):regex\}", as_regex, expr.replace("$__rate_interval", "1m").replace("$__range", "1h"))


def choices(prometheus, board, **chosen):
    """What each variable holds when it is not chosen: everything."""
    for variable in board["templating"]["list"]:
        if variable["type"] == "query" and variable["name"] not in chosen:
            selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            chosen[label] = sorted({labels[label] for labels, _ in prometheus.query(filled(selector, **chosen))})
    return chosen


def queries(board):
    """Each one's panel, and what that says when it is empty."""
    for panel in board["panels"]:
        for target in panel.get("targets", ()):
            yield panel["title"], panel.get("fieldConfig", {}).get("defaults", {}).get("noValue"), target["expr"]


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
            check_panels(prometheus, demo)
            check_names(prometheus)


def check_panels(prometheus, demo):
    empty = []

    def all_have_data():
        empty.clear()
        for name, board in BOARDS.items():
            anywhere = choices(prometheus, board, entity=["web-1"])
            in_the_demo = anywhere | {"instance": [f"127.0.0.1:{demo.port}"]}
            for title, excuse, expr in queries(board):
                if not prometheus.query(filled(expr, **(anywhere if excuse in NOT_IN_THE_DEMO else in_the_demo))):
                    empty.append(f"{name}: {title}")
            # An alert has one severity at a time.
            notes = board.get("annotations", {}).get("list", ())
            for expr in {note["expr"].replace('"critical"', '"warning"') for note in notes}:
                if not prometheus.query(filled(expr, **anywhere)):
                    empty.append(f"{name}: annotations")
        time.sleep(0.5 if empty else 0)
        return not empty

    try:
        wait_for(all_have_data, timeout=120)
    except AssertionError:
        pytest.fail(f"no data for {empty or 'a query that Prometheus refuses'}")


def check_names(prometheus):
    *safe, unsafe = AWKWARD
    offered = choices(prometheus, BOARDS["entity"], series=[])["entity"]
    assert set(safe) < set(offered) and unsafe not in offered
    for name in safe:
        assert choices(prometheus, BOARDS["entity"], entity=[name])["series"] == ["x", "y"]
    [expr] = [expr for title, _, expr in queries(BOARDS["fleet"]) if title == "Entities by score"]
    links = {labels["entity"]: labels.get("link") for labels, _ in prometheus.query(expr)}
    assert [links[name] for name in AWKWARD] == [*safe, None]
