import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
import yaml

from sentinel.config import Settings, load_settings
from sentinel.engine.alerts.alert import Kind
from sentinel.ingest.decode.decoder import ROUTINE_REASONS
from sentinel.ingest.mqtt.losses import Losses
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Subscriber
from tests.support.listening import receive, until_subscribed
from tests.support.programs import Mosquitto, find_program
from tests.support.prometheus import promtool

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
RULES = {
    rule["alert"]: rule
    for name in ("alerts", "health", "visitors")
    for group in yaml.safe_load((DEPLOY / f"rules/{name}.yml").read_text())["groups"]
    for rule in group["rules"]
}


def text_of(name):
    return (DEPLOY / name).read_text()


def run(program, *arguments, **options):
    return subprocess.run([find_program(program), *arguments], capture_output=True, text=True, **options)


def test_the_rules_pass_their_cases():
    promtool("test", "rules", DEPLOY / "rules/tests.yml")
    promtool("check", "config", DEPLOY / "prometheus.yml")


def test_each_rule_has_a_case_and_a_line_in_the_docs():
    for text in (text_of("rules/tests.yml"), (ROOT / "docs/deploy.md").read_text()):
        assert set(re.findall(r"Sentinel[A-Z]\w+", text)) == set(RULES)


def test_the_rules_know_every_kind_of_alert_and_every_routine_rejection():
    for kind in set(Kind.__args__) - {"broker"}:  # which SentinelDisconnected covers
        assert f'kind="{kind}"' in RULES[f"Sentinel{kind.title()}"]["expr"]
    left_out = re.search('reason!~"(.*?)"', RULES["SentinelRejectingInput"]["expr"])[1].split("|")
    assert set(left_out) == {*ROUTINE_REASONS, "duplicate"}


@pytest.mark.parametrize(("labels", "receiver"), [("severity=critical", "pager"), ("severity=warning", "chat")])
def test_alertmanager_routes_by_severity(labels, receiver):
    result = run("amtool", "config", "routes", "test", f"--config.file={DEPLOY / 'alertmanager.yml'}", labels)
    assert result.stdout.strip() == receiver, result.stderr


def test_the_sample_settings_change_nothing_show_true_defaults_and_give_examples_that_load(tmp_path):
    def load(pattern):
        (tmp_path / "sentinel.toml").write_text(re.sub(pattern, "", text_of("sentinel.toml"), flags=re.MULTILINE))
        return load_settings(tmp_path / "sentinel.toml")

    for name in ("mqtt-password", "token", "webhook-url", "hash-key"):
        (tmp_path / name).write_text("https://long.enough.example\n")
    assert load_settings(DEPLOY / "sentinel.toml") == load(r"^#(?=\w)") == Settings()
    examples = load(r"^# ?(?=\[\[|\w+ = )")
    assert (len(examples.notify.destinations), len(examples.detection.rule), len(examples.model)) == (3, 2, 1)


@pytest.fixture(scope="module")
def services():
    secrets = {"SENTINEL_HTTP_TOKEN": "a", "GRAFANA_PASSWORD": "b"}
    command = ("docker-compose", "--env-file", os.devnull, "--file", DEPLOY / "compose.yaml", "config", "--format=json")
    for name in secrets:
        assert name in run(*command, env=os.environ | secrets | {name: ""}).stderr, "no password has a default"
    result = run(*command, env=os.environ | secrets)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_compose_publishes_on_loopback_and_mounts_what_exists(services):
    assert set(services) == {"mosquitto", "telegraf", "sentinel", "prometheus", "alertmanager", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    binds = [volume for service in services.values() for volume in service["volumes"] if volume["type"] == "bind"]
    assert all(Path(bind["source"]).exists() and bind["read_only"] for bind in binds)


def test_the_services_of_compose_find_each_other(services, monkeypatch):
    ports = {f"{name}:{port['target']}" for name, service in services.items() for port in service.get("ports", ())}
    files = text_of("compose/prometheus.yml") + text_of("grafana/provisioning/datasources/prometheus.yml")
    variables = json.dumps([service.get("environment") for service in services.values()])
    assert set(re.findall(r"\b[a-z]+:\d{4}\b", files + variables)) == ports - {"grafana:3000"}
    for name, value in services["sentinel"]["environment"].items():
        monkeypatch.setenv(name, value)
    settings = load_settings()
    assert settings.http.token and settings.notify.base_url and list(settings.notify.destinations) == ["alertmanager"]


def test_the_files_for_compose_are_sound(tmp_path):
    (tmp_path / "rules").symlink_to(DEPLOY / "rules")
    (tmp_path / "prometheus.yml").write_text(text_of("compose/prometheus.yml"))
    promtool("check", "config", tmp_path / "prometheus.yml")
    own, contained = (
        dict(re.findall(r"^(\w+) (.*)", text_of(name), re.MULTILINE))
        for name in ("mosquitto.conf", "compose/mosquitto.conf")
    )
    assert contained == own | {"listener": "1883", "persistence_location": "/mosquitto/data/"}


def test_mosquitto_starts_with_the_shipped_file_in_conf_d_and_saves_where_debian_says(tmp_path):
    with Mosquitto.as_shipped(tmp_path):
        pass
    assert (tmp_path / "mosquitto.db").exists()


def test_the_image_has_bytecode_for_the_packages_and_the_standard_library(tmp_path):
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"]["compile-bytecode"]
    as_root = text_of("Dockerfile").rpartition("\nFROM")[2].partition("\nUSER")[0]
    [arguments] = re.findall(r"^RUN python (-m compileall .*) /usr/local/lib/python3\*$", as_root, re.MULTILINE)
    library, environment = sysconfig.get_path("stdlib"), os.environ | {"PYTHONPYCACHEPREFIX": str(tmp_path)}
    subprocess.run([sys.executable, *shlex.split(arguments), library], env=environment, check=True)
    script = "import asyncio, ssl, sys; print(*(vars(m).get('__cached__') or '' for m in sys.modules.values()))"
    wanted = subprocess.check_output([sys.executable, "-BSc", script], env=environment, text=True).split()
    assert len(wanted) > 50
    assert [file for file in wanted if not Path(file).exists()] == []


def test_the_image_is_built_from_files_that_it_is_given_and_is_not_root():
    text, given = text_of("Dockerfile"), re.findall("^!(.*)", text_of("Dockerfile.dockerignore"), re.MULTILINE)
    sources = [name for line in re.findall("^COPY (?!--from)(.*) ", text, re.MULTILINE) for name in line.split()]
    assert sorted(sources) == given
    assert all((ROOT / name).exists() for name in sources)
    [user] = re.findall(r"^USER (\d+)", text, re.MULTILINE)
    assert int(user) > 0
    assert text.index("NUMBA_CACHE_DIR") < text.index("\nUSER") < text.index("RUN python /opt/sentinel/compile_kernels")


def test_the_images_script_compiles_kernels_of_every_module():
    script = """
import runpy, sys
from sentinel.common import kernel_cache
entry_of = kernel_cache.entry_of
kernel_cache.entry_of = lambda kernel, *rest: print(kernel.__module__, file=sys.__stdout__) or entry_of(kernel, *rest)
runpy.run_path("deploy/compile_kernels.py", run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    entries = "engine.loop visitors.scoring ingest.access_logs.scanner supervised.learners.knn"
    assert {f"sentinel.{name}" for name in entries.split()} <= set(result.stdout.split())


def test_the_unit_is_valid_and_hardened(tmp_path):
    text, unit = text_of("sentinel.service"), tmp_path / "sentinel.service"
    unit.write_text(text.replace("/opt/sentinel/bin/sentinel", sys.executable))
    result = run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
    assert (result.returncode, "sentinel.service" in result.stdout + result.stderr) == (0, False), result.stderr
    assert run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit).returncode == 0
    keys = dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
    assert keys["Environment"] == f"NUMBA_CACHE_DIR=%C/{keys['CacheDirectory']}"
    assert "MemoryDenyWriteExecute" not in keys


def test_telegraf_publishes_whole_metrics_at_qos_1():
    [output] = tomllib.loads(text_of("telegraf.conf"))["outputs"]["mqtt"]
    assert (output["qos"], output["layout"], output["data_format"]) == (1, "batch", "influx")


def test_collectd_publishes_at_qos_1(mosquitto, tmp_path):
    snippet = text_of("collectd.conf").replace("1883", str(mosquitto.port))
    (tmp_path / "collectd.conf").write_text(f'Hostname "a"\nInterval 0.3\nBaseDir "{tmp_path}"\n{snippet}')
    losses = Losses()
    subscriber = Subscriber(BrokerSettings(broker=mosquitto.url, topics=("collectd/a/#",)), None, 1 << 20, losses)
    until_subscribed(subscriber)
    with subprocess.Popen([find_program("collectd"), "-f", "-C", tmp_path / "collectd.conf"]) as collectd:
        try:
            receive(subscriber, 10)
        finally:
            collectd.kill()
    subscriber.close(acknowledge=True)
    assert losses.at_qos0 == 0
