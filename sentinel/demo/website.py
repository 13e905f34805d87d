"""A simulated shop's access log: people who browse, and now and then someone who does not."""

import random
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from sentinel.common.requests import TOPIC_PREFIX
from sentinel.common.units import HOUR, MINUTE
from sentinel.demo.hosts import demand

SITE = "shop"
_PAST = 6 * HOUR
_PEOPLE_A_MINUTE = 6
_ODD_ONE_EVERY = 4 * MINUTE
_ODD_ONES_SINCE = 20 * MINUTE  # before the start
_LINES_A_MESSAGE = 2000
_HOME = "https://shop.example"
_BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"


class Hit(NamedTuple):
    after: float  # seconds into the visit
    path: str
    referrer: str = "-"
    status: int = 200
    size: int = 9000
    method: str = "GET"
    agent: str = _BROWSER


def person(dice: random.Random) -> Iterator[Hit]:
    after, referrer, buys = 0.0, dice.choice(("-", "https://search.example/")), dice.random() < 0.15
    assets = ["/site.css", "/site.js", "/logo.svg"]
    for _ in range(1 + int(dice.expovariate(1 / 2.5)) + 3 * buys):
        page = f"/products/{dice.randrange(300)}"
        yield Hit(after, page, referrer, 404 if dice.random() < 0.02 else 200)
        referrer = _HOME + page
        assets += [f"/images/{dice.randrange(900)}.jpg" for _ in range(dice.randint(1, 4))]
        yield from (Hit(after + dice.random(), asset, referrer, size=30_000) for asset in assets)
        if buys and dice.random() < 0.5:
            yield Hit(after + 4, "/basket", referrer, 302, 200, "POST")
        after, assets = after + 5 + dice.expovariate(1 / 30), []


def scraper(dice: random.Random) -> Iterator[Hit]:
    return (Hit(2.0 * number, f"/products/{number}") for number in range(dice.randint(100, 150)))


def scanner(dice: random.Random) -> Iterator[Hit]:
    paths = (f"/{dice.choice(('admin', 'backup', 'setup'))}{number}.php" for number in range(60))
    return (Hit(1.5 * number, path, status=404, size=150) for number, path in enumerate(paths))


def guesser(dice: random.Random) -> Iterator[Hit]:
    return (Hit(3.0 * turn, "/login", f"{_HOME}/login", 302, 200, "POST") for turn in range(dice.randint(60, 90)))


def crawler(dice: random.Random) -> Iterator[Hit]:
    paths = ["/robots.txt", *(f"/products/{dice.randrange(300)}" for _ in range(60))]
    agent = "Mozilla/5.0 (compatible; ExampleBot/1.0; +https://search.example/bot)"
    return (Hit(10.0 * number, path, agent=agent) for number, path in enumerate(paths))


_ODD_ONES: tuple[Callable[[random.Random], Iterator[Hit]], ...] = (scanner, scraper, crawler, guesser)


class Website:
    """Its addresses are from ranges that are set aside for tests and for documentation."""

    def __init__(self, start: float, seed: int = 0) -> None:
        self._dice, self._people, self._odd_ones = random.Random(seed), count(), count()
        self._next_person, self._next_odd_one = start - _PAST, start - _ODD_ONES_SINCE
        self._lines: list[tuple[float, str]] = []  # of visits that have begun

    def messages(self, until: float) -> Iterator[tuple[str, bytes]]:
        """The log from where the previous call left it."""
        while self._next_person <= until:
            high, low = divmod(next(self._people) % 62_500, 250)
            self._visit(f"198.18.{high}.{low + 1}", self._next_person, person(self._dice))
            busy = float(demand(np.array([self._next_person]))[0])
            self._next_person += self._dice.expovariate(busy * _PEOPLE_A_MINUTE / MINUTE)
        while self._next_odd_one <= until:
            number = next(self._odd_ones)
            hits = _ODD_ONES[number % len(_ODD_ONES)](self._dice)
            self._visit(f"203.0.113.{number % 240 + 10}", self._next_odd_one, hits)
            self._next_odd_one += _ODD_ONE_EVERY
        due = [line for at, line in sorted(self._lines) if at <= until]
        self._lines = [(at, line) for at, line in self._lines if at > until]
        for first in range(0, len(due), _LINES_A_MESSAGE):
            yield TOPIC_PREFIX + SITE, "\n".join(due[first : first + _LINES_A_MESSAGE]).encode()

    def _visit(self, address: str, start: float, hits: Iterator[Hit]) -> None:
        for hit in hits:
            stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(start + hit.after))
            request = f'"{hit.method} {hit.path} HTTP/1.1" {hit.status} {hit.size}'
            self._lines.append((start + hit.after, f'{address} - - [{stamp}] {request} "{hit.referrer}" "{hit.agent}"'))
