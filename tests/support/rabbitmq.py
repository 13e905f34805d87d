"""Real RabbitMQ nodes on loopback, with the configuration in deploy/cluster."""

import os
import random
import secrets
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.programs import find_program, listening, wait_for

SHIPPED = Path(__file__).parents[2] / "deploy/cluster"
USERNAME, PASSWORD = "sentinel", "a-password-for-tests"
PUBLISHER, PUBLISHER_PASSWORD = "publisher", "another-password"
_LIGHT = "+S 1:1 +SDcpu 1:1 +SDio 2 +sbwt none +sbwtdcpu none +sbwtdio none"


def _free_ports():
    """Below those that the system hands out, since a node takes many seconds to bind them."""
    for port in random.SystemRandom().sample(range(10_000, 32_000), 1000):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


_ports = _free_ports()


class Node:
    def __init__(self, folder, number):
        self.name, self.folder = f"rabbit{number}@localhost", folder / f"rabbit{number}"
        self.amqp_port, self.mqtt_port, self.stream_port, self.erlang_port = (next(_ports) for _ in range(4))
        self.amqps_port, self.stream_tls_port = next(_ports), next(_ports)
        self.process = self._environment = None

    def start(self, peers, environment, tls, more):
        self.folder.mkdir(exist_ok=True)
        own = [
            f"listeners.tcp.1 = 127.0.0.1:{self.amqp_port}",
            f"mqtt.listeners.tcp.1 = 127.0.0.1:{self.mqtt_port}",
            f"stream.listeners.tcp.1 = 127.0.0.1:{self.stream_port}",
            "distribution.listener.interface = 127.0.0.1",
            f"cluster_formation.target_cluster_size_hint = {len(peers)}",
            "cluster_formation.peer_discovery_backend = classic_config",
            *(f"cluster_formation.classic_config.nodes.{at} = {peer.name}" for at, peer in enumerate(peers, 1)),
            more,
        ]
        if tls:
            own += [
                f"listeners.ssl.1 = 127.0.0.1:{self.amqps_port}",
                f"stream.listeners.ssl.1 = 127.0.0.1:{self.stream_tls_port}",
                "ssl_options.verify = verify_peer",
                "ssl_options.fail_if_no_peer_cert = false",
                "ssl_cert_login_from = common_name",
                "auth_mechanisms.1 = PLAIN",
                "auth_mechanisms.2 = EXTERNAL",
                *(f"ssl_options.{option} = {path}" for option, path in tls.items()),
            ]
        shipped = (SHIPPED / "rabbitmq.conf").read_text().replace("absolute = 2GB", "absolute = 50MB")
        (self.folder / "rabbitmq.conf").write_text(shipped + "\n".join(own) + "\n")
        plugins = (SHIPPED / "enabled_plugins").read_text()
        (self.folder / "enabled_plugins").write_text(
            plugins.replace("[", "[rabbitmq_auth_mechanism_ssl, " if tls else "[")
        )
        environment = self._environment = environment | {
            "RABBITMQ_NODENAME": self.name,
            "RABBITMQ_DIST_PORT": str(self.erlang_port),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(SHIPPED / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
            "HOME": str(self.folder),
            "DEFINITIONS": str(self.folder / "definitions.json"),
            "ERL_CRASH_DUMP_SECONDS": "0",
        }
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [SHIPPED / "start-rabbitmq.sh"], env=environment, stdout=log, stderr=log, start_new_session=True
            )

    def control(self, *arguments):
        command = [find_program("rabbitmqctl"), "--node", self.name, *arguments]
        return subprocess.run(command, env=self._environment, check=True, capture_output=True, text=True).stdout

    def orphan(self, stream):
        """As if a node had died while deleting it: the name stays, and nothing is behind it."""
        self.control(
            "eval",
            f'{{ok, Q}} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"{stream}">>)), '
            "#{name := Id} = amqqueue:get_type_state(Q), "
            "rabbit_stream_coordinator:process_command({delete_stream, Id, #{}}).",
        )

    def is_up(self):
        log = (self.folder / "log").read_text()
        assert self.process.poll() is None, log[-5000:]
        return "Server startup complete" in log and all(map(listening, (self.amqp_port, self.stream_port)))

    def cpu_seconds(self):
        return sum(sum(each.cpu_times()[:2]) for each in psutil.Process(self.process.pid).children(recursive=True))

    def kill(self):
        if self.process and self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class RabbitMq:
    """`tls` gives the files of RabbitMQ's `ssl_options`, which adds listeners for TLS. `config` is more of it."""

    def __init__(self, folder, size=3, tls=None, config=""):
        self.folder, self._tls, self._config = folder, tls, config
        self.nodes = [Node(folder, number) for number in range(size)]
        self._port_mapper = None

    def __enter__(self):
        programs, port = Path(find_program("rabbitmq-server")).parent, next(_ports)
        environment = os.environ | {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "ERLANG_COOKIE": secrets.token_hex(16),
            "WORKER_PASSWORD": PASSWORD,
            "PUBLISHER_PASSWORD": PUBLISHER_PASSWORD,
            "ERL_EPMD_PORT": str(port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_AFLAGS": f"{_LIGHT} -start_epmd false -kernel inet_dist_use_interface {{127,0,0,1}}",
        }
        try:
            self._port_mapper = subprocess.Popen(["epmd"], env=environment, stderr=subprocess.DEVNULL)
            wait_for(lambda: listening(port))
            for node in self.nodes:
                node.start(self.nodes, environment, self._tls, self._config)
            wait_for(lambda: all(node.is_up() for node in self.nodes), timeout=240)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()
        if self._port_mapper:
            self._port_mapper.kill()
            self._port_mapper.wait()

    @property
    def url(self):
        return "amqp://" + ",".join(f"127.0.0.1:{node.amqp_port}" for node in self.nodes)

    def settings(self, **changes):
        """The `cluster` section, but for the URL."""
        ports = [node.stream_port for node in self.nodes]
        return {"stream_ports": ports, "username": USERNAME, "password": PASSWORD} | changes
