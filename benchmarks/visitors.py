"""Times `sentinel visitors` beside GoAccess on the same generated logs: python benchmarks/visitors.py [LINES]

The figures are for the whole command, its start included. The last row has a million distinct visitors.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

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


def strangers():
    for number in range(1_000_000):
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


def write(path, spell, requests):
    with path.open("w") as file:
        for count, request in enumerate(requests, 1):
            file.write(spell(START + count / 20, hash(request[1]) % 90_000, *request) + "\n")
    return count


def measure(lines, *command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        return "failed"
    seconds = usage.ru_utime + usage.ru_stime
    return f"{lines / seconds:,.0f} ({seconds:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB)"


def main(lines):
    cases = [
        ("combined, short", combined, islice(browsing(), 10_000), "COMBINED"),
        ("combined", combined, islice(browsing(), lines), "COMBINED"),
        ("nginx JSON", nginx_json, islice(browsing(), lines), None),
        ("Caddy JSON", caddy, islice(browsing(), lines), "CADDY"),
        ("a million visitors", combined, strangers(), None),
    ]
    print(f"{'lines per CPU-second':20}{'lines':>10}{'Sentinel':>32}{'GoAccess':>32}")
    with tempfile.TemporaryDirectory() as folder:
        log, out = Path(folder, "access.log"), Path(folder, "visitors.csv")
        sentinel = [sys.executable, "-m", "sentinel", "visitors", log, "--out", out]
        measure(write(log, combined, islice(browsing(), 10_000)), *sentinel)  # compiles the kernels
        for name, spell, requests, log_format in cases:
            count, theirs = write(log, spell, requests), ""
            if log_format and shutil.which("goaccess"):
                theirs = measure(count, "goaccess", log, f"--log-format={log_format}", "-o", Path(folder, "out.json"))
            print(f"{name:20}{count:10,}{measure(count, *sentinel):>32}{theirs:>32}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
