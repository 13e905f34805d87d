"""Generated websites: their people, their robots, and which is which.

People have warm caches, blockers, open tabs and shared addresses. Robots range from a few requests a day to a large
share of the traffic, and some fetch images or send referrers. Everyone has a browser's user agent.
"""

import math
import random
import time
from itertools import count
from typing import NamedTuple

START = 1_767_571_200
MINUTE, HOUR, DAY = 60, 3600, 86400
HOME = "https://site.example/"


class Hit(NamedTuple):
    time: float
    path: str
    referrer: str = HOME
    status: int = 200
    size: int = 0
    method: str = "GET"
    browser: int = 0
    address: str = ""

    def __str__(self):
        stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(START + self.time))
        request = f'"{self.method} {self.path} HTTP/1.1" {self.status} {self.size}'
        agent = f"Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/{120 + self.browser}.0"
        return f'{self.address} - - [{stamp}] {request} "{self.referrer}" "{agent}"'


class Site:
    def __init__(self, seed, span):
        self.dice, self.span, self.hits, self.is_robot = random.Random(seed), span, [], {}
        self._numbers = count(1)

    def add(self, hits, is_robot=False):
        number = next(self._numbers)
        address = f"198.{18 + (number >> 16)}.{number >> 8 & 255}.{number & 255}"
        self.is_robot[address] = is_robot
        self.hits += [hit._replace(address=address) for hit in hits if hit.time < self.span]
        return address

    def lines(self):
        return map(str, sorted(self.hits))

    def moment(self):
        return self.dice.random() * self.span

    def skewed(self, median, deviation=1.0):
        return self.dice.lognormvariate(math.log(median), deviation)

    def some(self, median, deviation=1.0):
        return math.ceil(self.skewed(median, deviation))

    def chance(self, share):
        return self.dice.random() < share

    def pick(self, most=10_000):
        return self.dice.randrange(most)

    def add_people(self, number, visit, returning=0.2):
        """`visit(site, time, is_cached)` gives one visit's requests. One address in 200 is an office."""
        for _ in range(number):
            hits = []
            for _ in range(self.dice.randint(5, 40) if self.chance(0.005) else 1):
                change = {"browser": min(self.pick(12), self.pick(12))} | (
                    {"referrer": "-"} if self.chance(0.015) else {}
                )
                visits = 1 + self.chance(returning) * self.some(1.5 * math.sqrt(self.span / DAY), 0.8)
                for turn, at in enumerate(sorted(self.moment() for _ in range(visits))):
                    hits += [hit._replace(**change) for hit in visit(self, at, self.chance(0.8 if turn else 0.2))]
            self.add(hits)

    def add_robots(self, number, behaviour, *arguments):
        for _ in range(number):
            self.add(behaviour(self, *arguments), is_robot=True)


def browse(site, at, is_cached, pages, images, writes, shared=6):
    referrer = site.dice.choice(["-", "https://search.example/"])
    for turn in range(site.some(pages)):
        yield Hit(at, f"/page/{site.pick()}", referrer, 404 if site.chance(0.02) else 200, site.some(20_000, 0.5))
        assets = [f"/static/{part}.js" for part in range(shared * (turn == 0 and not is_cached))]
        assets += [f"/img/{site.pick()}.jpg" for _ in range(int(site.skewed(images)))]
        for path in assets:
            yield Hit(at + site.skewed(0.7), path, HOME, 404 if site.chance(0.01) else 200, site.some(25_000))
        if turn == 0 and not is_cached and site.chance(0.15):
            for name in ("apple-touch-icon-precomposed", "apple-touch-icon") * 2:
                yield Hit(at + 1, f"/{name}.png", "-", 404, 150)
        at, referrer = at + site.skewed(25), HOME
        if site.chance(writes):
            yield Hit(at - 1, site.dice.choice(["/basket", "/login", "/comment"]), HOME, 302, 200, "POST")


def use_application(site, at, is_cached):
    yield Hit(at, "/", "-", 304 if is_cached else 200, 900)
    for part in range(0 if is_cached else 5):
        yield Hit(at + 0.3, f"/assets/{part}.js", size=site.some(200_000))
    if site.chance(0.3):
        yield from (Hit(at + 1, "/api/me", status=401, size=40), Hit(at + 9, "/api/session", size=300, method="POST"))
    start = at
    for _ in range(site.some(5)):
        for _ in range(site.some(2, 0.5)):
            yield Hit(at + 1, f"/api/items/{site.pick(500)}", size=site.some(3000))
        if site.chance(0.25):
            yield Hit(at + 2, f"/api/items/{site.pick(500)}", size=200, method="PUT")
        if site.chance(0.2):
            yield Hit(at + 2, f"/avatars/{site.pick(200)}", size=4000)
        at += site.skewed(15)
    for turn in range(int(at - start + site.chance(0.1) * site.skewed(HOUR)) // 30):
        yield Hit(start + 30 * turn, "/api/notifications", size=60)


def call_api(site, at, _):
    if site.chance(0.3):
        yield from (Hit(at, "/v1/me", "-", 401, 40), Hit(at + 0.2, "/v1/token", "-", 200, 400, "POST"))
    for _ in range(site.some(4)):
        for _ in range(site.some(1.5, 0.5)):
            method, status = "POST" if site.chance(0.15) else "GET", 404 if site.chance(0.02) else 200
            yield Hit(at + 1, f"/v1/things/{site.pick()}", "-", status, site.some(2000), method)
        at += site.skewed(12)


def crawl(site, pages, pause, images=0.0, referrer="-"):
    """It comes in spells, at a pace that wanders, and may have read robots.txt from another address."""
    at, reads_rules, spell = site.moment() / 2, site.chance(0.5), site.some(pages / 4)
    for turn in range(site.some(pages, 0.8)):
        if turn % spell == 0:
            at += site.dice.expovariate(15 / site.span)
            if reads_rules and site.chance(0.5):
                yield Hit(at, "/robots.txt", "-", size=200)
        at += site.skewed(pause, 0.7)
        path = f"/img/{site.pick()}.jpg" if site.chance(images) else f"/page/{site.pick()}"
        yield Hit(at, path, referrer, 404 if site.chance(0.04) else 200, site.some(20_000, 0.5))


def poll(site, pause, path):
    pause = site.skewed(pause, 0.7)
    for turn in range(int(site.span / pause)):
        yield Hit(pause * (turn + 0.5) + site.skewed(pause / 50), path, "-", size=9000)


def scan(site):
    at = site.moment()
    for _ in range(site.some(25)):
        at += site.skewed(0.5)
        yield Hit(at, f"/admin{site.pick()}.{site.dice.choice(['php', 'bak', 'js'])}", "-", 404, 150)


def guess(site, path, status):
    at, pause = site.moment(), site.skewed(3)
    return (Hit(at + pause * turn, path, HOME, status, 300, "POST") for turn in range(site.some(200, 0.7)))


def drive_browser(site):
    at = site.moment() / 2
    for _ in range(site.some(400, 0.5)):
        at += site.skewed(4, 0.3)
        yield Hit(at, f"/page/{site.pick()}", "-", size=20_000)
        yield from (Hit(at + 0.5, f"/img/{site.pick()}.jpg", size=25_000) for _ in range(3))


def blog(seed, scale=1.0):
    site = Site(seed, 4 * DAY)
    site.add_people(int(900 * scale), lambda *visit: browse(*visit, pages=0.9, images=1.2, writes=0.01), 0.1)
    site.add_robots(int(25 * scale), poll, 3 * HOUR, "/feed.xml")
    site.add_robots(int(30 * scale), crawl, 20, 300, 0.05)
    site.add_robots(int(8 * scale), crawl, 15, 600, 0.05, HOME)
    site.add_robots(int(12 * scale), scan)
    return site


def shop(seed, scale=1.0):
    site = Site(seed, 3 * HOUR)
    site.add_people(int(500 * scale), lambda *visit: browse(*visit, pages=2, images=5, writes=0.08, shared=12))
    site.add_robots(3, crawl, 2500 * scale, 1.5, 0.4)
    site.add_robots(int(130 * scale), crawl, 25, 20, 0.1)
    site.add_robots(int(25 * scale), crawl, 25, 20, 1.0)
    site.add_robots(2, guess, "/login", 200)
    site.add_robots(2, drive_browser)
    return site


def application(seed, scale=1.0):
    site = Site(seed, 2 * DAY)
    site.add_people(int(400 * scale), use_application, 0.6)
    site.add_robots(3, poll, 300, "/api/health")
    site.add_robots(3, crawl, 1500, 1, 0.0, HOME)
    site.add_robots(3, guess, "/api/session", 401)
    site.add_robots(int(15 * scale), scan)
    return site


def api(seed, scale=1.0):
    """Behind a CDN, so there are no assets; and its clients are apps, which send no referrers."""
    site = Site(seed, 2 * DAY)
    site.add_people(int(700 * scale), call_api, 0.5)
    site.add_robots(3, poll, 120, "/v1/status")
    site.add_robots(int(8 * scale), crawl, 1500, 1)
    site.add_robots(3, guess, "/v1/token", 401)
    site.add_robots(int(15 * scale), scan)
    return site


def forum(seed, scale=1.0):
    """Its regulars come often, read much and write, and their caches hold nearly every asset."""
    site = Site(seed, 5 * DAY)
    site.add_people(int(500 * scale), lambda *visit: browse(*visit, pages=1.2, images=0.5, writes=0.0), 0.1)
    site.add_people(int(120 * scale), lambda *visit: browse(*visit, pages=6, images=0.4, writes=0.15), 1.0)
    site.add_robots(int(60 * scale), crawl, 60, 30)
    site.add_robots(int(10 * scale), poll, HOUR, "/latest.rss")
    site.add_robots(int(6 * scale), guess, "/register", 200)
    site.add_robots(2, drive_browser)
    return site


def see_page(site, at, referrer, images, statics=0):
    """A page of a marketplace, as any browser loads it: with calls and a logo that look like pages."""
    yield Hit(at, f"/product/{site.pick()}", referrer, size=site.some(35_000, 0.4))
    yield from (Hit(at + site.skewed(0.6), f"/static/{part}.css", size=9000) for part in range(statics))
    yield from (Hit(at + site.skewed(1.5), f"/image/{site.pick()}/200x200", size=5000) for _ in range(images))
    yield from (Hit(at + 1, path, size=900) for path in ("/settings/logo", "/site/analytics") if site.chance(0.7))


def go_shopping(site, at, is_cached):
    for turn in range(site.some(1.5, 1.1)):
        referrer = "-" if turn == 0 and site.chance(0.3) else HOME
        yield from see_page(site, at, referrer, int(site.skewed(9)), 20 * (turn == 0 and not is_cached))
        for letter in range(site.some(5, 0.5) * site.chance(0.1)):
            yield Hit(at + 9 + letter * site.skewed(0.6), f"/search/suggest?q={site.pick()}", size=700)
        at += site.skewed(30)


def use_app(site, at, _):
    """A phone's app, or an image search: they take images, and show them elsewhere."""
    referrer = site.dice.choice(["-", "https://search.example/"])
    for _ in range(site.some(1.5)):
        yield from (Hit(at + site.skewed(1), f"/image/{site.pick()}/150x150", referrer, size=4000) for _ in range(4))
        at += site.skewed(20)


def render(site, pages, share, images):
    """A search engine that runs a share of its pages in a browser, and has several user agents."""
    at = site.moment() / 10
    for _ in range(site.some(pages, 0.3)):
        at += site.dice.expovariate(pages / site.span)
        if site.chance(share):
            hits = see_page(site, at, "-", site.pick(5), site.pick(3))
        else:
            path = f"/image/{site.pick()}" if site.chance(images) else f"/filter?f={site.pick()}"
            hits = [Hit(at, path, "-", site.dice.choice([200] * 12 + [302, 302, 404]), site.some(30_000, 0.4))]
        yield from (hit._replace(browser=site.pick(4)) for hit in hits)


def crawl_in_bursts(site, images):
    """One of a crawler's many addresses."""
    for _ in range(site.some(1.5, 0.7)):
        at = site.moment()
        for _ in range(site.some(5, 0.7)):
            at += site.skewed(1)
            path = f"/image/{site.pick()}" if site.chance(images) else f"/filter?f={site.pick()}"
            yield Hit(at, path, "-", size=site.some(25_000, 0.5))


def marketplace(seed, scale=1.0):
    """Under an hour of a busy shop. Its search engines run pages, and its people include an app's users."""
    site = Site(seed, 45 * MINUTE)
    site.add_people(int(350 * scale), go_shopping, 0.0)
    site.add_people(int(60 * scale), use_app, 0.0)
    for pages, share, images in ((1000, 0.15, 0.4), (500, 0.4, 0.2), (300, 0.9, 0.0), (200, 0.0, 1.0), (40, 0.3, 0.3)):
        site.add_robots(1, render, pages, share, images)
    site.add_robots(int(45 * scale), crawl_in_bursts, 0.1)
    site.add_robots(int(10 * scale), crawl_in_bursts, 0.8)
    site.add_robots(int(15 * scale), crawl, 6, 200)
    return site


TUNED_ON = (blog, shop, application, api)
HARD_TO_FLAG = (marketplace,)  # tuned on too; most of its robots' addresses ask too little for more than a rank
HELD_OUT = (forum,)
