import logging
import subprocess
from contextlib import closing

import pytest
from msgspec.structs import replace

from sentinel.common.errors import UserError
from sentinel.common.secret import Secret
from sentinel.ingest.mqtt.embedded_broker import embedded_broker
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Session, Subscriber
from tests.support.listening import publish, receive, until_subscribed, until_told
from tests.support.programs import Mosquitto, find_program, free_port, listening, wait_for

PASSWORD = "correct hörse"


@pytest.fixture(scope="module")
def settings_for(tmp_path_factory):
    """A broker that wants a login on every transport, and a client certificate with TLS."""
    folder = tmp_path_factory.mktemp("secure")

    def run(program, arguments, *more):
        subprocess.run([find_program(program), *arguments.split(), *more], cwd=folder, check=True, capture_output=True)

    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    run("openssl", f"{new} -subj /CN=authority -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign")
    for name in ("server", "client"):
        extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        run(
            "openssl",
            f"{new} -subj /CN={name} -keyout {name}.key -out {name}.crt -CA ca.crt -CAkey ca.key {extensions}",
        )
    run("mosquitto_passwd", "-b -c passwords sentinel", PASSWORD)
    tls = f"cafile {folder}/ca.crt\ncertfile {folder}/server.crt\nkeyfile {folder}/server.key\nrequire_certificate true"
    websockets = "protocol websockets\nsocket_domain ipv4"
    listeners = {"mqtts": tls, "ws": websockets, "wss": f"{websockets}\n{tls}"}
    ports = {scheme: free_port() for scheme in listeners}
    config = "".join(f"listener {ports[scheme]} 127.0.0.1\n{lines}\n" for scheme, lines in listeners.items())
    files = {"ca_file": "ca.crt", "cert_file": "client.crt", "key_file": "client.key"}

    def settings_for(scheme, host="127.0.0.1"):
        paths = {key: str(folder / name) for key, name in files.items() if scheme in ("mqtts", "wss")}
        url = f"{scheme}://{host}:{ports.get(scheme, broker.port)}"
        return BrokerSettings(broker=url, username="sentinel", password=Secret(PASSWORD), **paths)

    with Mosquitto(folder, f"password_file {folder}/passwords\n{config}") as broker:
        wait_for(lambda: all(map(listening, ports.values())))
        yield settings_for


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("scheme", ["mqtt", "mqtts", "ws", "wss"])
def test_every_transport_and_version_carries_messages(settings_for, scheme, version):
    settings = replace(settings_for(scheme), version=version)
    payloads = [b"1" * 20_000, *(b"%d" % number for number in range(50))]
    with closing(Subscriber(settings, Session(scheme + version, ()), 1 << 20)) as subscriber:
        until_subscribed(subscriber)
        publish(settings, payloads)
        assert receive(subscriber, len(payloads)) == payloads


@pytest.mark.parametrize(
    ("scheme", "host", "changes", "words"),
    [
        ("mqtt", "127.0.0.1", {"password": Secret("wrong hörse")}, "refused the login"),
        ("mqtt", "127.0.0.1", {"username": None, "password": None, "version": "5"}, "refused the login"),
        ("mqtts", "127.0.0.1", {"ca_file": None}, "is not trusted"),
        ("wss", "127.0.0.1", {"ca_file": None}, "is not trusted"),
        ("mqtts", "localhost", {}, "mismatch"),
        ("mqtts", "127.0.0.1", {"cert_file": None, "key_file": None}, "certificate"),
    ],
)
def test_a_refusal_is_said_plainly_and_shows_no_secret(settings_for, caplog, scheme, host, changes, words):
    settings = replace(settings_for(scheme, host), **changes)
    with caplog.at_level(logging.DEBUG), closing(Subscriber(settings)) as subscriber:
        until_told(subscriber, words)
        with pytest.raises(UserError, match=words) as error:
            publish(settings, [b"1"])
    assert "hörse" not in f"{caplog.text} {error.value} {settings!r}"


def test_verification_can_be_turned_off(settings_for):
    with closing(Subscriber(replace(settings_for("mqtts"), ca_file=None, verify=False))) as subscriber:
        until_subscribed(subscriber)


def test_the_embedded_broker_needs_a_login_beyond_loopback():
    with pytest.raises(UserError, match=r"needs mqtt\.username"), embedded_broker("0.0.0.0:1883"):
        pass


def test_the_embedded_broker_holds_clients_to_its_login():
    settings = BrokerSettings(embedded_listen=f"127.0.0.1:{free_port()}", username="me", password=Secret(PASSWORD))
    with embedded_broker(settings.embedded_listen, settings.username, settings.password):
        for wrong in ({"password": Secret("x")}, {"username": "you"}, {"username": None, "password": None}):
            with pytest.raises(UserError, match="refused the login"):
                publish(replace(settings, **wrong), [b"0"])
        with closing(Subscriber(settings)) as subscriber:
            until_subscribed(subscriber)
            publish(settings, [b"1"])
            assert receive(subscriber, 1) == [b"1"]
