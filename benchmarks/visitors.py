"""log lines a CPU-second, the command's start included, beside GoAccess"""

import json
import random
import shutil
import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.figure import Figure, at_least, at_most
from benchmarks.stopwatch import cost_of
from tests.support.programs import SENTINEL

START = 1_767_571_200
AGENT = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.{}.0 Safari/537.36"
)
AT_ONCE = 300  # visits in progress


def address(number):
    return f"{11 + (number >> 16)}.{number >> 8 & 255}.{number & 255}.7"


def visit(rng):
    client, agent = address(rng.randrange(200_000)), AGENT.format(rng.randint(100, 130), rng.randrange(100))
    referrer = "-"
    for _ in range(1 + int(rng.expovariate(1 / 3))):
        page = f"/products/{rng.randrange(50_000)}?from={rng.randrange(20)}"
        yield client, page, referrer, agent
        referrer = "https://shop.example" + page
        for _ in range(rng.randint(1, 8)):
            shared = rng.random() < 0.5
            asset = f"/static/part{rng.randrange(40)}.js" if shared else f"/image/{rng.randrange(100_000)}/200x200"
            yield client, asset, referrer, agent


def browsing():
    rng = random.Random(1)
    visits = [visit(rng) for _ in range(AT_ONCE)]
    while True:
        turn = rng.randrange(AT_ONCE)
        if request := next(visits[turn], None):
            yield request
        else:
            visits[turn] = visit(rng)


def strangers(count):
    for number in range(count):
        yield f"2001:db8:85a3:8d31:1319:8a2e:{0x1000 + (number >> 15):x}:{0x8000 | number & 0x7FFF:x}", "/", "-", AGENT


def combined(now, size, client, path, referrer, agent):
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(now))
    return f'{client} - - [{stamp}] "GET {path} HTTP/1.1" 200 {size} "{referrer}" "{agent}"'


def nginx_json(now, size, client, path, referrer, agent):
    told = {"status": "200", "body_bytes_sent": str(size), "http_referer": referrer, "http_user_agent": agent}
    return json.dumps({"msec": f"{now:.3f}", "remote_addr": client, "request": f"GET {path} HTTP/1.1", **told})


def caddy(now, size, client, path, referrer, agent):
    headers = {"User-Agent": [agent], "Referer": [referrer], "Accept": ["*/*"], "Accept-Encoding": ["gzip, br"]}
    request = {"remote_ip": client, "client_ip": client, "proto": "HTTP/2.0", "method": "GET", "host": "shop.example"}
    entry = {"level": "info", "ts": now, "request": request | {"uri": path, "headers": headers}, "duration": 0.01}
    return json.dumps(entry | {"size": size, "status": 200}, separators=(",", ":"))


def caddy_console(now, *request):
    entry = json.loads(caddy(now, *request))
    del entry["ts"], entry["level"]
    stamp = time.strftime("%Y/%m/%d %H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1e3):03}"
    return f"{stamp}\tINFO\thttp.log.access.log0\thandled request\t{json.dumps(entry)}"


def exported(now, size, client, path, referrer, agent):
    stamp = time.strftime("%b %d, %Y @ %H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1e3):03}"
    header = "@timestamp,clientip,verb,request,response,bytes,referrer,agent\n" * (now < START + 0.1)
    return f'{header}"{stamp}",{client},GET,"{path}",200,{size},"{referrer}","{agent}"'


def iso(now):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1e6):06}Z"


def load_balancer(now, size, client, path, referrer, agent):
    request = f'"GET https://shop.example:443{path} HTTP/2.0" "{agent}"'
    return (
        f"h2 {iso(now)} app/shop/1 {client}:{1024 + size % 60_000} 10.0.0.2:80 0.0 0.1 0.0 200 200 90 {size} {request}"
    )


def haproxy(now, size, client, path, referrer, agent):
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1e3):03}"
    told = f'fe be/s1 0/0/1/3/4 200 {size} - - ---- 1/1/0/0/0 0/0 "GET {path} HTTP/1.1"'
    return f"Jan  5 {stamp[12:20]} lb haproxy[7]: {client}:{1024 + size % 60_000} [{stamp}] {told}"


def w3c(now, size, client, path, referrer, agent):
    (stem, _, query), stamp = path.partition("?"), time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(now))
    return f"{stamp} 10.0.0.2 GET {stem} {query or '-'} 443 - {client} {agent.replace(' ', '+')} {referrer} 200 0 0 15"


def docker(now, *request):
    entry = {"log": combined(now, *request) + "\n", "stream": "stdout", "time": iso(now)}
    return json.dumps(entry, separators=(",", ":"))


def google_cloud(now, size, client, path, referrer, agent):
    request = {"requestMethod": "GET", "requestUrl": f"https://shop.example{path}", "status": 200, "remoteIp": client}
    request |= {"responseSize": str(size), "userAgent": agent} | ({"referer": referrer} if referrer != "-" else {})
    resource = {"type": "http_load_balancer", "labels": {"project_id": "shop", "zone": "global"}}
    return json.dumps({"httpRequest": request, "resource": resource, "severity": "INFO", "timestamp": iso(now)})


def cloudflare(now, size, client, path, referrer, agent):
    request = {"Method": "GET", "URI": path, "Referer": referrer, "UserAgent": agent, "Host": "shop.example"}
    told = {"EdgeResponseStatus": 200, "EdgeResponseBytes": size, "EdgeStartTimestamp": int(now * 1e9)}
    return json.dumps({"ClientIP": client} | {f"ClientRequest{key}": value for key, value in request.items()} | told)


OTHER_FORMATS = {
    "nginx JSON": nginx_json,
    "Caddy JSON": caddy,
    "Cloudflare JSON": cloudflare,
    "Google Cloud JSON": google_cloud,
    "Combined log in Docker's JSON": docker,
    "AWS load balancer": load_balancer,
    "HAProxy behind syslog": haproxy,
    "IIS": w3c,
    "Caddy's console format": caddy_console,
    "CSV from Kibana": exported,
}


def write(path, spell, requests):
    with path.open("w") as file:
        for count, request in enumerate(requests, 1):
            file.write(spell(START + count / 20, hash(request[1]) % 90_000, *request) + "\n")


def measure(quick):
    lines = 100_000 if quick else 1_000_000
    cases = [
        ("Combined log", combined, 10_000, "COMBINED", None),
        ("Combined log", combined, lines, "COMBINED", at_least(150_000)),
        *((name, spell, lines // 2, None, at_least(75_000)) for name, spell in OTHER_FORMATS.items()),
    ]
    with tempfile.TemporaryDirectory(prefix="sentinel-benchmark-") as folder:
        log = Path(folder, "access.log")
        sentinel = [*SENTINEL, "visitors", log, "--out", Path(folder, "visitors.csv")]
        write(log, combined, islice(browsing(), 10_000))
        cost_of(*sentinel)  # compiles the kernels
        for name, spell, count, log_format, goal in cases:
            write(log, spell, islice(browsing(), count))
            theirs = None
            if log_format and shutil.which("goaccess"):
                goaccess = ["goaccess", log, f"--log-format={log_format}", "-o", Path(folder, "out.json")]
                theirs = count / cost_of(*goaccess).cpu_seconds
            yield Figure(f"{name}, {count:,} lines", count / cost_of(*sentinel).cpu_seconds, theirs, goal)
        write(log, combined, strangers(lines))
        yield Figure(f"Peak MB for {lines:,} distinct visitors", cost_of(*sentinel).megabytes, goal=at_most(1024))
