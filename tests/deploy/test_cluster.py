"""deploy/cluster, as far as no container engine is needed. RabbitMQ's own files start the other tests' nodes."""

import json
import os
import re
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from sentinel.config import load_settings
from tests.support.programs import find_program
from tests.support.rabbitmq import SHIPPED, RabbitMq

MANIFESTS = {
    (m["kind"], m["metadata"]["name"]): m for m in yaml.safe_load_all((SHIPPED / "kubernetes.yaml").read_text())
}
SECRETS = dict.fromkeys(["ERLANG_COOKIE", "WORKER_PASSWORD", "PUBLISHER_PASSWORD", "SENTINEL_HTTP_TOKEN"], "secret")


def test_compose_is_valid_private_and_points_the_workers_at_its_nodes(monkeypatch):
    def config(secrets):
        command = [find_program("docker-compose"), "--env-file", os.devnull, "--file", SHIPPED / "compose.yaml"]
        return subprocess.run([*command, "config", "--format=json"], env=os.environ | secrets, capture_output=True)

    for name in SECRETS:
        assert name in config(SECRETS | {name: ""}).stderr.decode(), "no password has a default"
    result = config(SECRETS)
    assert (result.returncode, result.stderr) == (0, b"")
    services, configs = (json.loads(result.stdout)[key] for key in ("services", "configs"))
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
    assert all(Path(each["file"]).exists() for each in configs.values() if "file" in each)
    for name, value in services["worker1"]["environment"].items():
        monkeypatch.setenv(name, value)
    hosts = [service["hostname"] for service in services.values() if "hostname" in service]
    assert (
        [node.host for node in load_settings().cluster.nodes]
        == hosts
        == re.findall(r"@(\w+)", configs["nodes"]["content"])
    )


@pytest.mark.parametrize("name", MANIFESTS, ids="-".join)
def test_a_manifest_fits_its_schema(name):
    kubernetes_validate.validate(MANIFESTS[name], "1.34", strict=True)


@pytest.mark.cluster
def test_a_node_holds_publishers_back_below_its_containers_memory_limit(tmp_path, monkeypatch):
    [container] = MANIFESTS["StatefulSet", "rabbitmq"]["spec"]["template"]["spec"]["containers"]
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    for variable in container["env"]:
        if variable.get("valueFrom") == {"resourceFieldRef": {"resource": "limits.memory"}}:
            monkeypatch.setenv(variable["name"], str(limit))
    mounted = {mount["subPath"] for mount in container["volumeMounts"] if "/conf.d/" in mount["mountPath"]}
    config = "".join((SHIPPED / name).read_text() for name in mounted - {"rabbitmq.conf", "nodes.conf"})
    with RabbitMq(tmp_path, 1, config=config) as broker:
        status = json.loads(broker.nodes[0].control("status", "--formatter=json"))
    assert limit / 3 < status["vm_memory_high_watermark_limit"] < limit * 0.8


def test_the_manifests_fit_together(tmp_path, monkeypatch):
    kustomization = yaml.safe_load((SHIPPED / "kustomization.yaml").read_text())
    [files] = kustomization["configMapGenerator"]
    assert all((SHIPPED / name).exists() for name in files["files"] + kustomization["resources"])
    nodes = MANIFESTS["StatefulSet", "rabbitmq"]["spec"]
    [rabbitmq] = nodes["template"]["spec"]["containers"]
    assert {mount["subPath"] for mount in rabbitmq["volumeMounts"] if "subPath" in mount} <= {
        *files["files"],
        "nodes.conf",
    }
    [pattern] = [variable["value"] for variable in rabbitmq["env"] if variable["name"] == "RABBITMQ_NODENAME"]
    pods = [f"rabbitmq-{number}" for number in range(nodes["replicas"])]
    assert re.findall(r"rabbit@\S+", files["literals"][0]) == [pattern.replace("$(POD)", pod) for pod in pods]
    assert f".{nodes['serviceName']}.{kustomization['namespace']}." in pattern

    worker = MANIFESTS["Deployment", "sentinel"]["spec"]["template"]["spec"]
    for item in worker["volumes"][0]["secret"]["items"]:
        (tmp_path / item["path"]).write_text(SECRETS[item["key"]])
    [mount] = worker["containers"][0]["volumeMounts"]
    for variable in worker["containers"][0]["env"]:
        monkeypatch.setenv(variable["name"], variable["value"].replace(mount["mountPath"], str(tmp_path)))
    settings = load_settings()
    assert settings.http.token and settings.cluster.password
    assert settings.cluster.nodes == [(f"{pod}.{nodes['serviceName']}", 5672, 5552) for pod in pods]
