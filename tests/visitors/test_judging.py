"""Who is flagged and who is not, on generated sites of several kinds and sizes."""

import calendar
import random
import re
import time
from itertools import pairwise

import pytest

from evaluation import sites
from evaluation.visitors import figures_of_site
from sentinel.visitors import details, views
from tests.support import traffic
from tests.support.traffic import HOME, START, Hit, people, tracked

ODD = "203.0.113.7"
SITES = {
    "small": people(40, 7200, seed=3),
    "busy": people(600, 7200, seed=4),
    "crawled": [
        Hit(START + hit.time, hit.address, hit.path, hit.referrer, hit.status, hit.method, hit.size)
        for hit in sites.shop(7, scale=0.2).hits
    ],
}
AT = START + 3000
ASSET = r"\.(js|css|jpg|png)$|^/(avatars|image)/"
on_each_site = pytest.mark.parametrize("site", SITES)


def verdict(hits, site):
    return views.find(tracked(sorted(SITES[site] + hits)), "shop", ODD)


def load(path, address=ODD, at=AT):
    return [Hit(at, address, path), *(Hit(at + 0.5, address, f"/static/{n}.js", HOME + path) for n in range(6))]


@pytest.mark.parametrize(
    ("crawlers", "pages", "images"), [(3, 1400, 0.0), (3, 600, 0.5), (3, 600, 1.0), (150, 90, 0.1)]
)
def test_crawlers_are_flagged_however_much_of_the_traffic_they_are(crawlers, pages, images):
    rng, hits = random.Random(1), people(100, 2500)
    names = [f"203.0.113.{n}" for n in range(crawlers)]
    for name in names:
        paths = (f"/image/{n}" if rng.random() < images else f"/products/{n}" for n in range(pages))
        hits += [Hit(START + 2500 * rng.random(), name, path) for path in paths]
    assert {one.visitor for one in views.everyone(tracked(sorted(hits))) if one.flagged} == set(names)


@on_each_site
@pytest.mark.parametrize(
    ("path", "count", "pause"), [("/login", 900, 5), ("/login", 200, 40), ("/api/session", 300, 8), ("/login", 80, 1)]
)
def test_a_guesser_that_begins_as_a_browser_is_flagged(site, path, count, pause):
    posts = [Hit(AT + 3 + pause * n, ODD, path, HOME + "/login", 200, "POST") for n in range(count)]
    found = verdict(load("/login") + posts, site)
    assert found.flagged and f"{count} POSTs" in found.reason


@on_each_site
@pytest.mark.parametrize("referrer", ["-", HOME])
@pytest.mark.parametrize(("count", "seconds", "size"), [(3000, 600, "1,200 MB"), (800, 3000, "320 MB")])
def test_taking_the_images_without_pages_is_flagged_with_its_real_cost(site, referrer, count, seconds, size):
    hits = [Hit(AT + seconds * n / count, ODD, f"/photos/{n}.jpg", referrer, size=400_000) for n in range(count)]
    found = verdict(hits, site)
    assert found.flagged and found.reason.startswith(f"{count:,} requests and {size} in {seconds // 60} min")


def gallery(rng, at, images, referrer, seconds):
    times = (at + 1 + seconds * rng.random() for _ in range(images))
    return [Hit(at, ODD, f"/list/{at:.0f}", referrer), *(Hit(t, ODD, f"/image/{t}.jpg", referrer) for t in times)]


@on_each_site
@pytest.mark.parametrize("referrer", ["-", HOME])
def test_hundreds_of_images_a_page_are_ordinary_and_thousands_are_flagged_but_not_blocked(site, referrer):
    rng = random.Random(1)
    assert not verdict([hit for n in range(3) for hit in gallery(rng, AT + 99 * n, 700, referrer, 90)], site).flagged
    tracker = tracked(sorted(SITES[site] + gallery(rng, AT, 3000, referrer, 200)), block_list=True)
    assert views.find(tracker, "shop", ODD).flagged and ODD not in views.block_list(tracker, AT + 200)


@pytest.mark.parametrize(("status", "blocked"), [(201, []), (401, [ODD])])
def test_a_browser_that_writes_a_great_deal_is_blocked_only_if_it_fails(status, blocked):
    posts = [Hit(AT + 9 + n, ODD, f"/upload/{n}", HOME, status, "POST") for n in range(3000)]
    tracker = tracked(sorted(SITES["small"] + load("/upload") + posts), block_list=True)
    assert views.find(tracker, "shop", ODD).score > 3 and views.block_list(tracker, AT + 3000) == blocked


def writes(path, status, count, pause, jitter, size=lambda rng: 200):
    rng, at = random.Random(1), AT + 5
    for n in range(count):
        at += pause * rng.lognormvariate(0, jitter)
        yield Hit(at, ODD, path.format(n), HOME, status, "POST", size=int(size(rng)))


@on_each_site
@pytest.mark.parametrize(
    ("page", "path", "status", "count", "pause", "jitter", "is_flagged"),
    [
        ("/albums/7", "/api/upload", 200, 400, 2, 0, False),
        ("/upload", "/upload?token={}", 302, 150, 20, 0.5, False),
        ("/albums/7", "/api/v2/items/{}", 201, 900, 1, 0, False),
        ("/albums/7", "/bilder/hochladen", 200, 300, 3, 0.7, False),
        ("/posts/7/edit", "/posts/7/edit", 200, 700, 10, 0, False),
        ("/posts/7", "/posts/7/autosave", 200, 2000, 5, 0, False),
        ("/posts/7", "/graphql", 200, 700, 10, 0, False),
        ("/posts/7", "/graphql", 200, 600, 6, 0.8, False),
        ("/login", "/login", 200, 900, 5, 0.8, True),
        ("/login", "/graphql", 200, 900, 5, 0.8, True),
        ("/", "/api/auth/token", 204, 900, 5, 0.8, True),
        ("/anmelden", "/anmelden", 200, 900, 5, 0.8, True),
        ("/posts/7", "/api/vote", 200, 900, 5, 0, True),
        ("/posts/7", "/api/vote", 200, 3000, 1, 0.8, True),
    ],
)
def test_uploading_and_saving_are_told_from_guessing(site, page, path, status, count, pause, jitter, is_flagged):
    assert verdict(load(page) + list(writes(path, status, count, pause, jitter)), site).flagged == is_flagged


REFUSALS = {
    "the same": lambda rng: 87,
    "with the name that was tried": lambda rng: 70 + rng.randint(5, 20),
    "of a name or of a password": lambda rng: rng.choice([60, 140]),
    "a compressed page": lambda rng: rng.gauss(5000, 40),
    "not logged": lambda rng: 0,
}


@pytest.mark.parametrize("refusal", REFUSALS)
@pytest.mark.parametrize(
    ("path", "pause", "jitter"),
    [
        ("/graphql", 3, 0.5),
        ("/account", 8, 0.8),
        ("/account?t={}", 12, 0.3),
        ("/account?next=%2Fphotos", 5, 0.5),
        ("/konto?next=/files/7", 5, 0.5),
        ("/login?next=/files", 20, 0.4),
        ("/api/session", 25, 0.3),
    ],
)
def test_a_guesser_at_an_uneven_pace_shows_by_its_answers(path, pause, jitter, refusal):
    browsing = load("/products/7", at=AT - 20) + load("/")
    assert verdict(browsing + list(writes(path, 200, 200, pause, jitter, REFUSALS[refusal])), "small").flagged


@pytest.mark.parametrize(("pause", "jitter"), [(20, 0), (60, 0), (60, 0.5), (200, 0)])
@pytest.mark.parametrize(
    ("page", "path"),
    [
        ("/login", "/api/session"),
        ("/", "/wp-login.php"),
        ("/", "/users/sign_in"),
        ("/products/7", "/api/auth/login"),
        ("/products/7", "/index.php?action=login"),
    ],
)
def test_a_slow_guesser_is_no_tabs_timer(page, path, pause, jitter):
    found = verdict(load(page) + list(writes(path, 200, 150, pause, jitter)), "small")
    assert found.flagged and "150 POSTs" in found.reason


@pytest.mark.parametrize(("status", "is_flagged"), [(302, True), (200, False)])
@pytest.mark.parametrize(("page", "pause", "jitter"), [("/", 60, 0), ("/alben/7", 5, 0.5)])
def test_a_form_of_any_name_shows_by_sending_people_on(page, pause, jitter, status, is_flagged):
    site = [hit._replace(path="/konto", status=status) if hit.method == "POST" else hit for hit in people(100, 2500)]
    tracker = tracked(sorted(site + load(page) + list(writes("/konto", 200, 150, pause, jitter))))
    assert views.find(tracker, "shop", ODD).flagged == is_flagged


@pytest.mark.parametrize(
    ("page", "workers", "is_flagged"), [("/products/7", 0, True), ("/products/7", 4, False), ("/alben/7", 0, False)]
)
def test_a_kind_of_page_that_people_only_read_is_nothing_to_work_on(page, workers, is_flagged):
    hits = people(100, 2500) + load(page) + list(writes("/graphql", 200, 300, 5, 0.5))
    for n in range(workers):
        saves = load(f"/products/{n}") + list(writes("/graphql", 200, 8, 5, 0.5))
        hits += [hit._replace(time=hit.time - 500, address=f"192.0.2.{n}") for hit in saves]
    flagged = [one.visitor for one in views.everyone(tracked(sorted(hits))) if one.flagged]
    assert flagged == [ODD] * is_flagged


SIGNED_IN = [*load("/login"), Hit(AT + 3, ODD, "/api/session", HOME, 200, "POST")]


@pytest.mark.parametrize("pause", [20, 60])
@pytest.mark.parametrize(
    ("before", "path"),
    [
        (load("/login"), "/cdn-cgi/rum"),
        (load("/login"), "/login/qr/status"),
        (load("/"), "/auth/login/refresh"),
        (load("/"), "/collect?page=/login"),
        (load("/products/7"), "/graphql"),
        (load("/products/7"), "/oauth/token"),
        ([*SIGNED_IN, Hit(AT + 4, ODD, "/graphql", HOME, 200, "POST")], "/api/session"),
        ([*load("/", at=AT - 9), *SIGNED_IN, Hit(AT + 4, ODD, "/", HOME)], "/api/session"),
    ],
)
def test_a_tab_left_open_for_hours_is_ordinary_near_a_login_too(before, path, pause):
    assert not verdict(before + list(writes(path, 200, 500, pause, 0)), "small").flagged


@pytest.mark.parametrize(
    ("path", "pause", "jitter", "spread"),
    [("/graphql", 6, 0.8, 1), ("/rpc", 3, 1, 0.7), ("/graphql", 10, 0.01, 0), ("/api/session", 30, 0.1, 0)],
)
def test_work_with_differing_answers_and_a_tabs_timer_are_ordinary(path, pause, jitter, spread):
    posts = writes(path, 200, 600, pause, jitter, lambda rng: 900 * rng.lognormvariate(0, spread))
    assert not verdict(load("/") + list(posts), "small").flagged


@pytest.mark.parametrize(("path", "pause"), [("/api/session", 30), ("/ping", 15)])
def test_so_are_two_timers_at_once(path, pause):
    assert not verdict(
        [*load("/"), *writes(path, 200, 200, pause, 0), *writes("/rpc", 200, 150, 40, 0)], "small"
    ).flagged


@pytest.mark.parametrize("opened", ["/alben/7", "/api/posts/3f2a9c1e-77b0", "/admin.php?action=edit"])
def test_and_saves_with_one_answer_of_what_is_open_while_the_tab_polls(opened):
    reads = [Hit(AT + 2, ODD, opened, HOME), *(Hit(AT + 3 + 30 * n, ODD, "/api/unread", HOME) for n in range(80))]
    assert not verdict([*load("/"), *reads, *writes("/rpc", 200, 300, 8, 0.8)], "small").flagged


@pytest.mark.parametrize(
    ("agent", "path", "status", "pause", "blocked"),
    [
        ("Googlebot-Image/1.0", "/photos/{}.jpg", 200, 0.2, []),
        ("Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)", "/products/{}", 200, 1, []),
        ("Googlebot-Image/1.0", "/admin{}.php", 404, 1, [ODD]),
        ("Googlebot-Image/1.0", "/products/{}", 200, 0.01, [ODD]),
        ("python-requests/2.32", "/products/{}", 200, 1, [ODD]),
    ],
)
def test_a_search_engine_is_flagged_and_blocked_only_if_it_acts_as_none_does(agent, path, status, pause, blocked):
    hits = [
        Hit(AT + pause * n, ODD, path.format(n), status=404 if n % 20 == 19 else status, agent=agent)
        for n in range(3000)
    ]
    tracker = tracked(sorted(SITES["small"] + hits), block_list=True)
    assert views.find(tracker, "shop", ODD).score > 3 and views.block_list(tracker, hits[-1].time) == blocked


@pytest.mark.parametrize("seed", [1, 2])
def test_a_search_engine_that_runs_pages_is_no_office(seed):
    site = sites.marketplace(seed, scale=0.3)
    heavy = [one for one in views.everyone(tracked(site.lines())) if site.is_robot[one.visitor] and one.requests > 400]
    assert [one.flagged for one in heavy] == [True] * 3
    roc_auc, average_precision, _, ordinary_flagged = figures_of_site(site)
    assert roc_auc > 0.95 and average_precision > 0.7 and ordinary_flagged <= 0.02


def test_a_marketplaces_small_robots_are_found_as_a_group():
    site = sites.marketplace(12)
    robots = [one for one in views.everyone(tracked(site.lines())) if site.is_robot[one.visitor] and one.requests >= 5]
    assert sum(one.flagged or one.group is not None for one in robots) > 0.8 * len(robots)


@on_each_site
def test_a_driven_browser_with_referrers_and_an_uneven_pace_is_no_office(site):
    rng = random.Random(1)
    pages = [hit for _ in range(500) for hit in gallery(rng, AT + 3000 * rng.random(), 3, HOME, 1)]
    assert verdict(load("/") + pages, site).flagged


@on_each_site
def test_a_tab_that_goes_on_polling_after_its_session_has_expired_is_ordinary(site):
    assert not verdict(load("/") + [Hit(AT + 10 * n, ODD, "/api/me", HOME, 401) for n in range(1, 300)], site).flagged


@pytest.mark.parametrize("visitors", [0, 2, 8])
@pytest.mark.parametrize(("status", "start"), [(401, -9000), (403, 9000), (200, -9000), (302, 9000)])
def test_a_guesser_on_a_tiny_site_is_flagged_and_is_no_proxy(visitors, status, start):
    posts = [Hit(START + start + 2 * n, ODD, "/login", "-", status, "POST") for n in range(400)]
    tracker = tracked(sorted(people(visitors) + posts))
    assert [one.visitor for one in views.everyone(tracker) if one.flagged] == [ODD]
    assert views.sites(tracker)[0].proxy_hint is None


def logins(rng, address, at):
    tries = range(rng.randint(2, 6))
    return [Hit(at + 4 * n, address, "/login", HOME, 401, "POST", agent=f"Browser/{rng.randrange(50)}") for n in tries]


def logins_from_a_browser(rng, address, at):
    return load("/login", address, at) + [hit._replace(status=200) for hit in logins(rng, address, at + 2)]


def scraping(rng, address, at):
    return [Hit(at + 9 * n, address, f"/products/{rng.randrange(9000)}") for n in range(rng.randint(3, 8))]


def scraping_with_referrers(rng, address, at):
    return [hit._replace(referrer=HOME) for hit in scraping(rng, address, at)]


@pytest.mark.parametrize("way", [logins, logins_from_a_browser, scraping, scraping_with_referrers])
@pytest.mark.parametrize(("count", "seconds"), [(500, 300), (500, 20_000), (80, 3000)])
def test_many_addresses_that_do_a_little_in_one_way_are_one_finding(way, count, seconds):
    rng, names = random.Random(count), [f"100.1.{n >> 8}.{n & 255}" for n in range(count)]
    hits = [hit for name in names for hit in way(rng, name, START + 9000 + seconds * rng.random())]
    tracker = tracked(sorted(people(500, 30_000) + hits))
    [group] = details.groups(tracker)
    assert set(group.members) <= set(names) and group.addresses == len(group.members) >= 0.95 * count
    theirs = [hit for hit in hits if hit.address in set(group.members)]
    assert group.reason.startswith(f"{group.addresses} addresses") and f"{len(theirs):,} requests" in group.reason
    assert views.find(tracker, "shop", group.members[0]).group == group.group
    assert sum(one.group is not None for one in views.ranked(tracker)) == 0


def test_one_that_takes_only_images_is_not_counted_among_those_who_read_pages():
    rng = random.Random(1)
    hits = [hit for n in range(80) for hit in scraping(rng, f"100.1.0.{n}", START + 9000 + 10 * n)]
    hits += [Hit(START + 9400 + n, ODD, f"/photos/{n}.jpg") for n in range(50)]
    [group] = details.groups(tracked(sorted(people(500, 30_000) + hits)))
    assert ODD not in group.members


@pytest.mark.parametrize("kind", sites.TUNED_ON)
def test_a_group_is_found_whole_though_it_is_there_from_the_first_line(kind):
    rng, site = random.Random(1), kind(31, scale=0.2)
    names = {site.add([sites.Hit(9000 * rng.random(), "/login", status=401, method="POST")]) for _ in range(500)}
    tracker = tracked(line for line, hit in zip(site.lines(), sorted(site.hits), strict=True) if hit.time < 9000)
    assert [set(group.members) for group in details.groups(tracker) if "POSTed" in group.reason] == [names]
    assert views.sites(tracker)[0].groups == len(details.groups(tracker))


@pytest.mark.parametrize("kind", [sites.blog, sites.application, sites.api])
def test_a_rush_of_people_is_no_group(kind):
    usual, rush = kind(5, scale=0.4), kind(6, scale=0.4)
    firsts = {hit.address: hit.time for hit in sorted(rush.hits, reverse=True)}
    usual.hits += [
        hit._replace(
            time=usual.span + firsts[hit.address] / 500 + hit.time - firsts[hit.address], address=f"1{hit.address[2:]}"
        )
        for hit in rush.hits
        if not rush.is_robot[hit.address] and hit.time - firsts[hit.address] < 600
    ]
    assert details.groups(tracked(usual.lines())) == []


@on_each_site
@pytest.mark.parametrize("with_page", [False, True])
def test_a_phone_that_misses_its_touch_icons_is_ordinary(site, with_page):
    names = ("apple-touch-icon-120x120-precomposed", "apple-touch-icon-120x120", "apple-touch-icon", "favicon")
    icons = [Hit(AT + after, ODD, f"/{name}.png", status=404) for name in names for after in (1, 200)]
    assert verdict(load("/") * with_page + icons, site).score < 0.5


@on_each_site
@pytest.mark.parametrize(
    ("agents", "seconds", "visits"), [(1, 3600, 1), (1, 8 * 3600, 4), (6, 600, 1), (40, 8 * 3600, 10)]
)
def test_an_office_of_forty_is_ordinary(site, agents, seconds, visits):
    rng = random.Random(agents)
    hits = [
        hit._replace(agent=f"Browser/{person % agents}")
        for person in list(range(40)) * visits
        for hit in traffic.person(rng, ODD, AT + seconds * rng.random())
    ]
    assert not verdict(hits, site).flagged


@pytest.mark.parametrize("kind", sites.TUNED_ON + sites.HELD_OUT)
def test_robots_rank_above_people_on_every_kind_of_site(kind):
    roc_auc, _, unusual_flagged, ordinary_flagged = figures_of_site(kind(11, scale=0.4))
    assert roc_auc > 0.9 and unusual_flagged >= 0.5 and ordinary_flagged <= 0.02


def counts_in(hits):
    assets = sum(bool(re.search(ASSET, hit.path)) for hit in hits)
    times = [int(hit.time) for hit in hits]
    pauses = [b - a for a, b in pairwise(int(hit.time) for hit in hits if not re.search(ASSET, hit.path))]
    return {
        "request": len(hits),
        "besides assets": len(hits) - assets,
        "page": len(hits) - assets,
        "asset": assets,
        "POST": sum(hit.method != "GET" for hit in hits),
        "not found or refused": sum(400 <= hit.status < 500 for hit in hits),
        "without a referrer": sum(hit.referrer == "-" for hit in hits),
        "for robots.txt": sum(hit.path == "/robots.txt" for hit in hits),
        "visit": 1 + sum(b - a > 1800 for a, b in pairwise(times)),
        "at a steady pace": sum(a > 0 and 5 * abs(b - a) <= a for a, b in pairwise(pauses)),
    }


@pytest.mark.parametrize(
    ("kind", "seed"), [(kind, 20 + n) for n, kind in enumerate(sites.TUNED_ON + sites.HELD_OUT + sites.HARD_TO_FLAG)]
)
def test_every_figure_of_a_reason_is_in_the_log(kind, seed):
    site, by_address = kind(seed, scale=0.25), {}
    for hit in sorted(site.hits):
        by_address.setdefault(hit.address, []).append(hit)
    explained = [one for one in views.everyone(tracked(site.lines())) if one.reason]
    assert len(explained) >= 8
    for one in explained:
        start, end = (
            calendar.timegm(time.strptime(text, "%Y-%m-%d %H:%M:%S")) - sites.START
            for text in re.search(r"from (.*)Z to (.*)Z", one.reason).groups()
        )
        hits = [hit for hit in by_address[one.visitor] if start <= int(hit.time) <= end]
        counts = counts_in(hits)
        for written, noun in re.findall(rf"(\d[\d,]*) ({'|'.join(counts)})", one.reason):
            slack = 2 * (noun == "at a steady pace")  # the first two pauses reach back before the span
            assert 0 <= int(written.replace(",", "")) - counts[noun] <= slack, one.reason
        written, unit = re.search(r"and ([\d,]+) (bytes|kB|MB)", one.reason).groups()
        assert written == f"{sum(hit.size for hit in hits) / {'bytes': 1, 'kB': 1e3, 'MB': 1e6}[unit]:,.0f}"
        assert "no assets" not in one.reason or counts["asset"] == 0
