"""Following the log of a real nginx, which a real logrotate rotates."""

import getpass
import re
import subprocess
import urllib.request

import pytest

from sentinel.ingest.access_logs.follow import Follower
from sentinel.ingest.access_logs.parser import AccessParser
from sentinel.visitors.settings import VisitorSettings
from tests.support.programs import find_program, free_port, listening, wait_for

LOG_FORMAT = """log_format own '$time_iso8601 $request_time $http_user_agent|'
    '$remote_addr:$remote_port $status $request_method $host$uri$is_args$args $bytes_sent';"""
CONFIG = """
daemon off; user %(user)s; pid nginx.pid; events {}
http {
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  %(format)s
  access_log access.log own;
  server { listen 127.0.0.1:%(port)d; location / { return 200 "a page"; } }
}
"""
REOPEN = "postrotate\n kill -USR1 $(cat %(folder)s/nginx.pid)\n endscript"
WAYS = {
    "as Debian does": f"create\n compress\n delaycompress\n {REOPEN}",
    "copy and truncate": "copytruncate\n compress",
    "by date": f"create\n dateext\n dateformat -%%Y%%m%%d-%(turn)d\n {REOPEN}",
}


@pytest.mark.parametrize("way", WAYS)
def test_each_request_comes_once(tmp_path, way):
    port, log, sent, got = free_port(), tmp_path / "access.log", 0, b""
    (tmp_path / "nginx.conf").write_text(CONFIG % {"user": getpass.getuser(), "port": port, "format": LOG_FORMAT})

    def browse():
        nonlocal sent
        for number in range(sent, sent := sent + 20):
            urllib.request.urlopen(f"http://127.0.0.1:{port}/page?n={number}", timeout=10).close()
        last = f"n={sent - 1} ".encode()
        wait_for(lambda: any(last in path.read_bytes() for path in tmp_path.glob("access.log*")))

    def rotate():
        rules = WAYS[way] % {"folder": tmp_path, "turn": sent}
        (tmp_path / "rules").write_text(f"{log} {{\n rotate 9\n {rules}\n}}\n")
        (tmp_path / "rules").chmod(0o644)
        command = [find_program("logrotate"), "--force", "--state", tmp_path / "state", tmp_path / "rules"]
        subprocess.run(command, check=True)

    with subprocess.Popen([find_program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            wait_for(lambda: listening(port))
            for _ in range(2):
                with Follower(log, tmp_path / "bookmark") as follower:
                    for step in (browse, rotate, browse, browse, rotate):
                        step()
                        got += b"".join(iter(follower.read, b""))
                        follower.commit()
                for step in (browse, rotate, browse, rotate, browse):  # while nobody follows
                    step()
            with Follower(log, tmp_path / "bookmark") as follower:
                got += b"".join(iter(follower.read, b""))
        finally:
            nginx.terminate()
    assert sorted(map(int, re.findall(rb"n=(\d+)", got))) == list(range(sent))
    requests, unreadable = AccessParser(VisitorSettings(log_format=LOG_FORMAT), live=False).parse("", got, 0.0)
    assert (requests.visitors, unreadable) == (["127.0.0.1"], [])
    assert set(requests.columns["status"]) == {200} and len(set(requests.columns["path"])) == sent
