import subprocess
import sys

import pytest

from sentinel.cluster.settings import ClusterSettings
from sentinel.common.errors import UserError
from sentinel.config import load_settings
from tests.support.programs import run_sentinel


@pytest.mark.parametrize(
    ("url", "ports", "nodes", "virtual_host"),
    [
        ("amqp://a", (), [("a", 5672, 5552)], "/"),
        ("amqps://a,b:1/%2F", (), [("a", 5671, 5551), ("b", 1, 5551)], "/"),
        ("amqp://[::1]:1,b/shop", (2, 3), [("::1", 1, 2), ("b", 5672, 3)], "shop"),
    ],
)
def test_a_url_lists_the_nodes(url, ports, nodes, virtual_host):
    settings = ClusterSettings(url, ports)
    assert (settings.nodes, settings.virtual_host) == (nodes, virtual_host)


@pytest.mark.parametrize(
    ("url", "toml", "words"),
    [
        ("amqp://me:hunter2@a", "", "username and password_file"),
        ("mqtt://a", "", "such as amqp://"),
        ("amqp://a,,b", "", "such as amqp://"),
        ("amqp://a:hunter2", "", "such as amqp://"),
        ("amqp://a,b,c", "cluster.stream_ports = [1, 2]", "one for each node"),
        ("amqp://a", "cluster.ca_file = 'x'", "such as amqps://a"),
        ("amqp://a", "cluster.name = 'a.b'", "cluster.name"),
        ("amqp://a", "notify.mqtt = [{}]", "needs mqtt.broker"),
    ],
)
def test_a_mistake_is_named_and_no_password_is(tmp_path, url, toml, words):
    (tmp_path / "sentinel.toml").write_text(toml)
    with pytest.raises(UserError, match=words) as raised:
        load_settings(tmp_path / "sentinel.toml", cluster=url)
    assert "hunter2" not in str(raised.value)


def test_a_shared_subscription_is_refused_with_the_reason():
    result = run_sentinel("run", "--topic", "$share/group/metrics/#")
    assert result.returncode != 0
    assert "deals each series out among several daemons" in result.stderr


def test_without_the_clients_it_says_what_to_install():
    script = "import sys; sys.modules['rstream'] = None; from sentinel.__main__ import main; main()"
    command = [sys.executable, "-c", script, "run", "--cluster", "amqp://127.0.0.1:1"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "pip install '.[cluster]'" in result.stderr
    assert "Traceback" not in result.stderr
