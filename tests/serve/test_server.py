"""The real HTTP server, with slow clients and behind nginx."""

import getpass
import re
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import httpx
import pytest

from sentinel.common.secret import Secret
from sentinel.serve import server
from sentinel.serve.settings import HttpSettings
from tests.support.programs import find_program, free_port, listening, wait_for
from tests.support.source import EngineSource

ROOT = Path(__file__).parents[2]
NGINX = """
daemon off; user %s; pid nginx.pid; events {}
http {
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t; access_log off;
  server { listen 127.0.0.1:%d; %s }
}
"""
TRICKLES = {
    "headers": (b"GET /healthz HTTP/1.1\r\nX-Slow: ", b"a"),
    "body": (b"POST /api/forget HTTP/1.1\r\nContent-Length: 60000\r\n\r\n", b" "),
    "blank lines": (b"", b"\r\n\r\n"),
}
LARGE = 32 << 20


@contextmanager
def serving(app):
    with server.bind(HttpSettings(listen="127.0.0.1:0")) as listener:
        thread = server.serve_in_background(app, listener, 2)
        yield listener.getsockname()[1]
    thread.join(5)


def by_path(request, start_response):
    """Answers /large with more than the sockets hold, and /late after a while."""
    time.sleep(1.5 * (request["PATH_INFO"] == "/late"))
    body = bytes(LARGE if request["PATH_INFO"] == "/large" else 2)
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


@contextmanager
def trickling(port, count, start, drop):
    """Yields the clients that have not been hung up on."""

    def drip():
        while not stop.wait(0.05):
            for client in list(clients):
                try:
                    client.send(drop)
                except OSError:
                    clients.remove(client)

    with ExitStack() as stack:
        stop, clients = threading.Event(), []
        for _ in range(count):
            clients.append(stack.enter_context(socket.create_connection(("127.0.0.1", port))))
            clients[-1].sendall(start)
        thread = threading.Thread(target=drip)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield clients


@pytest.mark.parametrize("kind", TRICKLES)
def test_a_request_that_trickles_is_cut_off(monkeypatch, kind):
    monkeypatch.setattr(server, "_PATIENCE", 1)
    with serving(by_path) as port, trickling(port, 3, *TRICKLES[kind]) as clients:
        wait_for(lambda: not clients, timeout=20)


@pytest.mark.parametrize("kind", TRICKLES)
def test_slow_clients_make_room_long_before_their_deadline(monkeypatch, kind):
    monkeypatch.setattr(server, "_PATIENCE", 3600)
    with serving(EngineSource().client.application) as port, trickling(port, 250, *TRICKLES[kind]):
        assert httpx.get(f"http://127.0.0.1:{port}/healthz", timeout=20, trust_env=False).text == "ok\n"


def test_an_answer_that_is_read_too_slowly_is_cut_off(monkeypatch):
    monkeypatch.setattr(server, "_PATIENCE", 1)
    monkeypatch.setattr(server, "_SLOWEST_READER", LARGE)
    with serving(by_path) as port, socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"GET /large HTTP/1.1\r\nConnection: close\r\n\r\n")
        read = 0
        with suppress(ConnectionError):
            while more := client.recv(1 << 16):
                read += len(more)
                time.sleep(0.02)
        assert 0 < read < LARGE


def test_the_deadline_is_for_each_exchange_and_spares_the_servers_own_time(monkeypatch):
    monkeypatch.setattr(server, "_PATIENCE", 1)
    with serving(by_path) as port:
        connection = HTTPConnection("127.0.0.1", port)
        for path, size in (("/", 2), ("/late", 2), ("/", 2), ("/large", LARGE)):
            connection.request("GET", path)
            time.sleep(2 * (path == "/large"))  # a large answer is given longer
            assert len(connection.getresponse().read()) == size
        connection.close()


def test_every_proxy_example_is_refused_without_a_token(tmp_path):
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *filter(Path.is_file, ROOT.glob("deploy/**/*"))]
    texts = "".join(file.read_text(errors="replace") for file in files)
    examples = re.findall(r"location (\S+) (\{[^}]*proxy_pass[^}]*\})", texts)
    assert len(examples) == len(re.findall("proxy_pass|reverse_proxy|ProxyPass ", texts)) > 0
    command = [find_program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]
    for prefix, block in examples:
        for token, expected in ((None, 403), (Secret("open-sesame"), 200)):
            source, front = EngineSource(token=token), free_port()
            source.feed("web1", 1, cpu=1)
            with serving(source.client.application) as port:
                location = f"location {prefix} {block.replace(':9464', f':{port}')}"
                (tmp_path / "nginx.conf").write_text(NGINX % (getpass.getuser(), front, location))
                with subprocess.Popen(command) as nginx:
                    try:
                        wait_for(lambda front=front: listening(front))
                        url = f"http://127.0.0.1:{front}{prefix}api/forget"
                        answer = httpx.post(url, json={"entity": "web1"}, auth=("", "open-sesame"), trust_env=False)
                    finally:
                        nginx.terminate()
            assert (answer.status_code, "needs a token" in answer.text) == (expected, not token)
            assert ("web1" in source.engine.registry.entity_rows) == (not token)
