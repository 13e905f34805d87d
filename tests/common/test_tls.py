"""Every TLS client takes and refuses the same certificates, whatever Python's own defaults are."""

import socket
import ssl
import subprocess
from contextlib import closing, suppress
from zoneinfo import ZoneInfo

import pytest

from sentinel.cluster.settings import ClusterSettings
from sentinel.common.errors import UserError
from sentinel.common.secret import Secret
from sentinel.ingest.http.prometheus_history import PrometheusHistory
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Subscriber
from sentinel.notify.settings import WebhookSettings
from tests.support.listening import publish, receive, until_subscribed
from tests.support.programs import Mosquitto, find_program
from tests.support.receivers import Hook

DEFAULTS = {
    "3.11": ssl.VERIFY_X509_TRUSTED_FIRST,
    "3.13": ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN,
}


@pytest.fixture(autouse=True, params=DEFAULTS)
def pythons_defaults(request, monkeypatch):
    create = ssl.create_default_context

    def create_as_that_python(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags = DEFAULTS[request.param]
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_as_that_python)
    monkeypatch.setattr(ssl, "_create_default_https_context", create_as_that_python)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """As mosquitto-tls(7) shows: an authority with no key usage, and servers with no more than a common name."""
    folder = tmp_path_factory.mktemp("certificates")

    def openssl(arguments):
        subprocess.run([find_program("openssl"), *arguments.split()], cwd=folder, check=True, capture_output=True)

    def new(name, subject):
        return f"req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={subject} -keyout {name}.key"

    for name in ("ca", "stranger"):
        openssl(f"{new(name, name)} -x509 -days 2 -extensions v3_ca -out {name}.crt")
    openssl(f"{new('middle', 'middle')} -x509 -days 2 -extensions v3_ca -CA ca.crt -CAkey ca.key -out middle.crt")
    for name, subject, issuer in (
        ("server", "localhost", "ca"),
        ("below", "localhost", "middle"),
        ("misnamed", "other.example", "ca"),
    ):
        openssl(f"{new(name, subject)} -out {name}.csr")
        openssl(f"x509 -req -in {name}.csr -CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial -out {name}.crt")
    return folder


def shake_hands(context, port):
    with socket.create_connection(("127.0.0.1", port)) as plain:
        context.wrap_socket(plain, server_hostname="localhost").close()


def as_mqtt(ca_file, port):
    shake_hands(BrokerSettings(broker="mqtts://localhost", ca_file=ca_file).tls_context(), port)


def as_worker(ca_file, port):
    shake_hands(ClusterSettings(url="amqps://localhost", ca_file=ca_file).tls_context(), port)


def as_notifier(ca_file, port):
    shake_hands(WebhookSettings(url=Secret("https://localhost"), ca_file=ca_file).tls_context(), port)


def as_replay(ca_file, port):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError) as error:
        patch.setenv("SSL_CERT_FILE", ca_file)
        list(PrometheusHistory(f"https://localhost:{port}", ("up",), 0, 60, 60).batches(ZoneInfo("UTC"), 0))
    if "CERTIFICATE_VERIFY_FAILED" in str(error.value):
        raise ssl.SSLCertVerificationError
    assert "501" in str(error.value)  # the server takes no GET


@pytest.mark.parametrize("connect", [as_mqtt, as_worker, as_notifier, as_replay])
@pytest.mark.parametrize(
    ("server", "trusted", "is_taken"),
    [("server", "ca", True), ("below", "middle", True), ("server", "stranger", False), ("misnamed", "ca", False)],
)
def test_a_server_is_verified_alike(folder, connect, server, trusted, is_taken):
    tls, was_taken = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), False
    tls.load_cert_chain(folder / f"{server}.crt", folder / f"{server}.key")
    with Hook(tls) as hook, suppress(ssl.SSLCertVerificationError):
        connect(str(folder / f"{trusted}.crt"), int(hook.url.rpartition(":")[2]))
        was_taken = True
    assert was_taken == is_taken


def test_a_mosquitto_that_is_set_up_by_its_manual_carries_messages(folder):
    with Mosquitto(
        folder, f"allow_anonymous true\ncertfile {folder}/server.crt\nkeyfile {folder}/server.key"
    ) as broker:
        settings = BrokerSettings(broker=f"mqtts://localhost:{broker.port}", ca_file=str(folder / "ca.crt"))
        with closing(Subscriber(settings)) as subscriber:
            until_subscribed(subscriber)
            publish(settings, [b"1"])
            assert receive(subscriber, 1) == [b"1"]
