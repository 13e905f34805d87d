"""The shipped dashboards' queries, as Grafana would put them to Prometheus."""

import json
import re
import time

import pytest

from deploy.grafana.build import FOLDER
from tests.support.programs import wait_for

BOARDS = {file.stem: json.loads(file.read_text()) for file in FOLDER.glob("*.json")}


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


def check_panels(prometheus, entity, instances=lambda excuse: None, excused=()):
    """Each has data. By what it says when empty, a panel can be `excused`, or narrowed to some `instances`."""
    empty = []

    def all_have_data():
        empty.clear()
        for name, board in BOARDS.items():
            anywhere = choices(prometheus, board, entity=[entity])
            for title, excuse, expr in queries(board):
                chosen = anywhere | ({"instance": some} if (some := instances(excuse)) else {})
                if excuse not in excused and not prometheus.query(filled(expr, **chosen)):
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
