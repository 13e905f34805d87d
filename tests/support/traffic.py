"""Generated visits to a website, and the lines that they leave in a log."""

import random
import time
from typing import NamedTuple

from sentinel.ingest.access_logs.parser import AccessParser
from sentinel.ingest.mqtt.message import Message
from sentinel.visitors.settings import VisitorSettings
from sentinel.visitors.tracker import Tracker

START = 1_767_571_200
NOW = START + 30 * 86400.0
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
HOME = "http://shop.example"


class Hit(NamedTuple):
    time: float
    address: str
    path: str = "/"
    referrer: str = "-"
    status: int = 200
    method: str = "GET"
    size: int = 5000
    agent: str = BROWSER

    def __str__(self):
        stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(self.time))
        request = f'"{self.method} {self.path} HTTP/1.1" {self.status} {self.size}'
        return f'{self.address} - - [{stamp}] {request} "{self.referrer}" "{self.agent}"'


def person(rng, address, at):
    referrer, hits = rng.choice(["-", "https://search.example/"]), []
    for turn in range(1 + int(rng.expovariate(1 / 3))):
        page = f"/products/{rng.randrange(300)}"
        hits.append(Hit(at, address, page, referrer))
        referrer = HOME + page
        assets = ["/static/site.css", "/static/site.js", "/logo.png"] * (turn == 0)
        assets += [f"/image/{rng.randrange(900)}" for _ in range(rng.randint(1, 4))]
        hits += [Hit(at + rng.random(), address, asset, referrer, size=20_000) for asset in assets]
        if rng.random() < 0.05:
            hits.append(Hit(at + 3, address, "/login", referrer, 302, "POST"))
        if rng.random() < 0.03:
            hits.append(Hit(at + 4, address, "/moved", referrer, 404))
        at += 5 + rng.expovariate(1 / 30)
    return hits


def people(count=200, seconds=7200, seed=1, start=START, prefix="198.51"):
    rng = random.Random(seed)
    visits = (person(rng, f"{prefix}.{n // 250}.{n % 250 + 1}", start + rng.random() * seconds) for n in range(count))
    return sorted(hit for visit in visits for hit in visit)


def scraper(address, at, count=50):
    return [Hit(at + 2 * n, address, f"/products/{n}") for n in range(count)]


def scanner(address, at, count=50):
    endings = (".php", ".bak", "/", ".js")
    return [Hit(at + n / 2, address, f"/admin{n}{endings[n % 4]}", status=404, size=150) for n in range(count)]


def guesser(address, at, count=50):
    return [Hit(at + 3 * n, address, "/login", HOME + "/login", 302, "POST") for n in range(count)]


def flood(address, at, count=50):
    return [Hit(at + n / 50, address, "/", HOME + "/") for n in range(count)]


def asset_flood(address, at, count=50):
    return [Hit(at + n / 50, address, "/logo.png", HOME + "/") for n in range(count)]


def gallery(address, at, count=300):
    images = [Hit(at + n / 200, address, f"/photos/{n}.jpg", HOME + "/gallery", size=300_000) for n in range(count)]
    return [Hit(at, address, "/gallery"), *images]


ODD_ONES = (scraper, scanner, guesser, flood, asset_flood)


def log_of(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def at_qos1(lines, first_id=2):
    """As a broker delivers them in the course of a session."""
    numbered = enumerate(lines, first_id)
    return [Message("visitors/shop", str(line).encode(), packet_id=number.to_bytes(2)) for number, line in numbered]


def feed(tracker, lines, site="shop", arrived=NOW, settings=None):
    requests, unreadable = AccessParser(settings or tracker.settings).parse(site, log_of(lines), arrived)
    assert not unreadable
    return tracker.feed(requests)


def tracked(lines, **settings):
    settings = VisitorSettings(**settings)
    tracker = Tracker(settings)
    feed(tracker, lines, settings=settings)
    return tracker
