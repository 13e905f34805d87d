"""Generated browsing against a real nginx, from many loopback addresses, in each format that it logs."""

import contextlib
import getpass
import http.client
import subprocess

import pytest

from sentinel.visitors import views
from tests.support import traffic
from tests.support.programs import find_program, free_port, listening, wait_for

PROXY = "127.9.9.9"
ODD = {f"127.2.0.{n}": behaviour for n, behaviour in enumerate(traffic.ODD_ONES, 1)}
GALLERY = "127.3.0.1"
CONFIG = """
daemon off; user %(user)s; pid nginx.pid; events {}
http {
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  log_format common '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent';
  log_format main '$host:$server_port $remote_addr - $remote_user [$time_local] "$request" $status '
                  '$body_bytes_sent "$http_referer" "$http_user_agent" "$http_x_forwarded_for" $request_time';
  log_format json escape=json '{"msec":$msec,"remote_addr":"$remote_addr","request":"$request","status":$status,'
      '"body_bytes_sent":$body_bytes_sent,"http_referer":"$http_referer","http_user_agent":"$http_user_agent",'
      '"http_x_forwarded_for":"$http_x_forwarded_for"}';
  access_log combined.log combined; access_log common.log common; access_log main.log main; access_log json.log json;
  server {
    listen 127.0.0.1:%(port)d;
    location ~ ^/(admin|moved) { return 404; }
    location = /login { return 302 /; }
    location / { return 200 "a page, or a picture"; }
  }
}
"""


def send(port, hit, source, **headers):
    headers |= {"User-Agent": hit.agent} | ({"Referer": hit.referrer} if hit.referrer != "-" else {})
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 10, (source, 0))) as connection:
        connection.request(hit.method, hit.path, headers=headers)
        response = connection.getresponse()
        response.read()
        assert response.status == hit.status


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    (folder / "nginx.conf").write_text(CONFIG % {"user": getpass.getuser(), "port": port})
    hits = traffic.people(60, 600, prefix="127.1") + traffic.gallery(GALLERY, traffic.START + 400)
    hits += [hit for address, behaviour in ODD.items() for hit in behaviour(address, traffic.START + 300, count=50)]
    with subprocess.Popen([find_program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            wait_for(lambda: listening(port))
            for hit in sorted(hits):
                send(port, hit, hit.address)
            for n, hit in enumerate(traffic.scanner("203.0.113.7", 0)):
                send(port, hit, PROXY, **{"X-Forwarded-For": f"198.51.100.{n}, {hit.address}"})
        finally:
            nginx.terminate()
    return folder


@pytest.mark.parametrize("name", ["combined", "common", "main", "json"])
def test_each_odd_visitor_is_flagged_within_fifty_requests_and_no_person_is(logs, name):
    tracker = traffic.tracked((logs / f"{name}.log").read_text().splitlines(), proxies=(PROXY,))
    flagged = {one.visitor: one.requests for one in views.everyone(tracker) if one.flagged}
    behind_proxy = ["203.0.113.7"] if name in ("main", "json") else []
    assert flagged == dict.fromkeys([*ODD, *behind_proxy], 50)
    assert views.find(tracker, "shop", GALLERY).score is not None
