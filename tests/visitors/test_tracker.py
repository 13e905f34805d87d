import json
import random
import re

import msgspec
import numpy as np
import pytest

from sentinel.engine.commands import Tick
from sentinel.visitors import snapshot, views
from sentinel.visitors.settings import VisitorSettings
from sentinel.visitors.tracker import Tracker
from tests.support import traffic
from tests.support.traffic import HOME, NOW, START, Hit, feed, people, tracked

ODD = "203.0.113.7"
LATER = START + 8000
PEOPLE = people()


def verdict(tracker, name=ODD):
    return views.find(tracker, "shop", name)


def stored(tracker):
    saved, arrays = snapshot.take_snapshot(tracker)
    return msgspec.msgpack.encode(saved), {name: array.tobytes() for name, array in arrays.items()}


def minutes(*batches):
    tables = [np.c_[np.frombuffer(batch.times), np.frombuffer(batch.values).reshape(-1, 4)] for batch in batches]
    return np.concatenate(tables).tolist()


def events(count=120, seed=2):
    rng = random.Random(seed)
    return [
        json.dumps(
            {"visitor": f"user{n}", "time": START + 60 * n, "typing": rng.gauss(60, 9), "posts": rng.randrange(4)}
        )
        for n in range(count)
    ]


def open_tab(at, count=1000, pause=30, status=200):
    return [Hit(at + pause * n, ODD, "/heartbeat", HOME + "/", status, "POST") for n in range(count)]


def player(at, path="/episode.mp3", count=200):
    return [Hit(at + n / 10, ODD, path, HOME + "/", 206, size=65_536) for n in range(count)]


def thumbnails(at):
    return [Hit(at + n / 100, ODD, f"/thumb.php?id={n}", HOME + "/") for n in range(200)]


@pytest.mark.parametrize(
    ("hits", "is_flagged"),
    [
        (open_tab(LATER + 60), False),
        (player(LATER + 60), False),
        (player(LATER + 60, "/film.mp4"), False),
        (thumbnails(LATER + 60), False),
        (open_tab(LATER + 60, 50, pause=1), True),
        (open_tab(LATER + 60, 50, status=401), True),
        ([hit._replace(status=206) for hit in traffic.scraper(ODD, LATER + 60, 100)], True),
    ],
)
def test_what_a_browser_does_by_itself_is_not_unusual(hits, is_flagged):
    tracker = tracked(PEOPLE + sorted(traffic.gallery(ODD, LATER, 6) + hits), block_list=True)
    assert verdict(tracker).flagged == is_flagged
    assert is_flagged or not views.block_list(tracker, hits[-1].time)


def test_a_slow_guesser_is_no_open_tab():
    assert verdict(tracked(PEOPLE + open_tab(LATER, 50))).flagged


@pytest.mark.parametrize(
    ("behaviour", "factor"),
    [
        (traffic.scraper, r"50 besides assets \(typical: [23]\)"),
        (traffic.scanner, r"50 requests and 7,500 bytes in 24 s, .*: 50 not found or refused \(typical: 0\)"),
        (traffic.guesser, r"50 POSTs \(typical: 0\)"),
        (traffic.flood, r"in 1 s, .*: 50 besides assets \(typical: [23]\)"),
        (traffic.asset_flood, r"in 1 s, .*: 50 assets for 0 pages"),
    ],
)
def test_flagged_within_fifty_requests_with_a_reason(behaviour, factor):
    found = verdict(tracked(PEOPLE + behaviour(ODD, LATER)))
    assert found.flagged and found.active and re.search(factor, found.reason)


@pytest.mark.parametrize("change", [{}, {"status": 404}, {"referrer": "-"}])
def test_a_page_with_hundreds_of_images_is_not_flagged(change):
    page, *images = traffic.gallery(ODD, LATER)
    assert verdict(tracked([*PEOPLE, page, *(image._replace(**change) for image in images)])).score < 0.6


@pytest.mark.parametrize("seed", range(3))
def test_few_people_are_flagged_and_none_is_blocked(seed):
    tracker = tracked(people(1500, 86400, seed), block_list=True, block_seconds=1e9)
    (site,) = views.sites(tracker)
    assert site.judged > 1400 and site.flagged <= 0.005 * site.judged
    assert views.block_list(tracker, NOW) == []


def test_whoever_comes_during_learning_is_judged_when_it_ends():
    tracker = tracked(traffic.scanner(ODD, START - 100))
    feed(tracker, traffic.scraper("203.0.113.8", START - 100))
    assert verdict(tracker, "203.0.113.8").score is None and views.sites(tracker)[0].learning
    feed(tracker, PEOPLE)
    assert verdict(tracker).flagged and verdict(tracker, "203.0.113.8").flagged


def test_a_long_good_record_hides_nothing():
    rng = random.Random(1)
    record = sorted(hit for n in range(60) for hit in traffic.person(rng, ODD, START + 9000 + 3 * 3600 * n))
    tracker = tracked(PEOPLE + record + traffic.guesser(ODD, record[-1].time + 10))
    assert "POSTs" in verdict(tracker).reason


@pytest.mark.parametrize(("addresses", "each"), [(1, 30_000), (300, 60), (4000, 6)])
def test_a_flood_does_not_teach_that_floods_are_normal(addresses, each):
    usual = people(600, 86400)
    calm, flooded = tracked(usual), tracked(usual)
    at = START + 88_000
    floods = (traffic.flood(f"100.1.{n >> 8}.{n & 255}", at + 600 * n / addresses, each) for n in range(addresses))
    feed(flooded, sorted(hit for flood in floods for hit in flood))
    for tracker in (calm, flooded):
        feed(tracker, traffic.flood(ODD, at + 700))
    assert verdict(flooded).flagged and verdict(flooded).score > 0.7 * verdict(calm).score


def test_the_same_behaviour_is_usual_on_a_site_where_everyone_has_it():
    clients = sorted(hit for n in range(60) for hit in traffic.guesser(f"198.51.0.{n}", START + 100 * n, 60))
    assert not verdict(tracked(clients + traffic.guesser(ODD, LATER))).flagged


def test_kinds_are_named_in_plain_words():
    readers = [Hit(START + 3600 * hour + n, f"192.0.2.{n}", "/feed") for n in range(100) for hour in range(0, 20, 10)]
    readers = [hit._replace(time=hit.time + 9 * n * n) for hit in readers for n in range(3)]
    kinds = views.sites(tracked(sorted(people(300, 72_000) + readers)))[0].kinds
    assert sum(count for name, count in kinds.items() if name.startswith("page-only clients that")) > 95
    assert sum(count for name, count in kinds.items() if "browsers" in name) > 280


def test_an_applications_numbers_are_judged_both_ways():
    odd = [
        {"visitor": "fast", "typing": 400, "posts": 2},
        {"visitor": "slow", "typing": 9},
        {"visitor": "x", "posts": 90},
    ]
    tracker = tracked(events() + [json.dumps(event | {"time": LATER}) for event in odd])
    assert {one.visitor for one in views.ranked(tracker) if one.flagged} == {"fast", "slow", "x"}
    assert re.match(r"typing 400 \(typical: (5[7-9]|6[0-2])", verdict(tracker, "fast").reason)


def test_limits_on_features_and_sites():
    tracker = tracked([json.dumps({"visitor": "a", f"n{n}": 1}) for n in range(20)], max_sites=2)
    for site in ("second", "third"):
        feed(tracker, PEOPLE[:7], site)
    assert tracker.refused == {"feature_limit": 8, "site_limit": 7}
    assert [site.site for site in views.sites(tracker)] == ["second", "shop"]


def test_allow_listed_visitors_are_counted_and_not_judged():
    monitor = [hit._replace(agent="Acme-Monitor/2") for hit in traffic.flood("203.0.114.1", LATER)]
    lines = PEOPLE + traffic.flood(ODD, LATER) + monitor
    tracker = tracked(lines, allow_networks=("203.0.113.0/24",), allow_agents=("acme-monitor",))
    for found in (verdict(tracker), verdict(tracker, "203.0.114.1")):
        assert (found.exempt, found.score, found.requests) == (True, None, 50)


def test_the_block_list_is_opt_in_strict_and_expires():
    spared = ["10.1.2.3", "127.0.0.9", "fd00::1", "100.64.0.1", "203.0.114.1", "203.0.115.1"]
    lines = PEOPLE + [hit for name in [ODD, "2001:db8::1", *spared] for hit in traffic.scanner(name, LATER, 200)]
    lines += traffic.scraper("203.0.113.8", LATER, 30)
    lines += [json.dumps({"visitor": "8.8.8.8", "time": LATER, "path": f"/{n}", "status": 404}) for n in range(200)]
    assert views.block_list(tracked(lines), LATER + 200) == []
    tracker = tracked(lines, block_list=True, allow_networks=("203.0.114.1",), proxies=("203.0.115.0/24",))
    assert verdict(tracker, "203.0.113.8").flagged and verdict(tracker, "8.8.8.8").score > 4
    assert views.block_list(tracker, LATER + 200) == ["2001:db8::1", ODD]
    assert views.block_list(tracker, LATER + 3800) == []
    tracker.configure(VisitorSettings(block_list=True, allow_networks=("2001:db8::/32",)))
    assert views.block_list(tracker, LATER + 200) == [ODD]


def test_a_crowd_behind_one_address_is_called_a_proxy_and_never_blocked():
    crowd = [hit._replace(address=ODD) for hit in people(2000, 1800, seed=5, start=LATER)]
    assert f"{ODD} sends 100% of the requests" in views.sites(tracked(crowd))[0].proxy_hint
    tracker = tracked(PEOPLE + crowd, block_list=True)
    assert verdict(tracker).flagged and "unconfigured proxy" in views.sites(tracker)[0].proxy_hint
    assert views.block_list(tracker, LATER + 1800) == []
    feed(tracker, [hit._replace(time=LATER + 3000) for hit in 3 * crowd])
    assert verdict(tracker).score > 4 and views.block_list(tracker, LATER + 3000) == []


def test_a_flood_is_not_mistaken_for_a_proxy():
    tracker = tracked(PEOPLE + traffic.flood(ODD, LATER, 9000), block_list=True)
    assert views.sites(tracker)[0].proxy_hint is None and views.block_list(tracker, LATER + 200) == [ODD]


def test_past_the_cap_the_idlest_are_dropped():
    lines = [Hit(START + n, address) for n in range(1000) for address in (f"10.0.{n >> 8}.{n & 255}", ODD)]
    tracker = tracked(lines, max_visitors=100)
    names = {one.visitor for one in views.everyone(tracker)}
    assert 95 <= len(names) <= 100 and len(names) + tracker.dropped == 1001
    assert names == {ODD, *(hit.address for hit in lines[-2 * (len(names) - 1) :])}
    assert verdict(tracker).requests == 1000


def test_visitors_are_forgotten_and_then_their_site():
    tracker = tracked(PEOPLE + traffic.flood(ODD, LATER), forget_after_seconds=600)
    feed(tracker, [Hit(LATER, "192.0.2.1")], arrived=NOW + 500)
    assert ODD.encode() in stored(tracker)[0]
    tracker.tick(Tick(NOW + 601, 601))
    assert [one.visitor for one in views.everyone(tracker)] == ["192.0.2.1"]
    assert ODD.encode() not in stored(tracker)[0] and not views.sites(tracker)[0].learning
    tracker.tick(Tick(NOW + 9 * 86400, 60))
    assert views.sites(tracker) == []


def test_the_state_holds_no_key_and_no_address_from_before_hashing():
    tracker, settings = tracked(PEOPLE), VisitorSettings(hash_key="correct horse battery")
    tracker.configure(settings)
    feed(tracker, traffic.flood(ODD, LATER), settings=settings)
    tracker.configure(settings)
    assert [one.flagged for one in views.everyone(tracker)] == [True]
    assert not re.search(rb"horse|198\.51|203\.0", stored(tracker)[0])


def test_rates_count_each_minute_and_wait_for_late_lines():
    times = [(0, "a"), (61, "a"), (125, "b"), (62, "b"), (63, "a"), (300, "a"), (301, "a"), (70, "a")]
    tracker = Tracker(VisitorSettings())
    batch = feed(tracker, [Hit(START + at, name, status=500 if at == 62 else 200, size=10) for at, name in times])
    assert minutes(batch) == [[START + 120, 3, 2, 1, 30], [START + 180, 1, 1, 0, 10], [START + 240, 0, 0, 0, 0]]
    assert batch.shapes[0].entity == "shop" and views.sites(tracker)[0].late_requests == 1


def test_a_slump_to_nothing_shows_but_only_while_listening():
    tracker = tracked([Hit(START + at, ODD) for at in range(120)])
    assert minutes(tracker.tick(Tick(NOW + 900, 900, listening=False))) == []
    ticks = [tracker.tick(Tick(NOW + 900 + n, 1)) for n in range(200)]
    assert [row[:2] for row in minutes(*ticks)] == [[START + 120, 60], [START + 180, 0], [START + 240, 0]]


def test_one_wild_time_does_not_stop_the_clock():
    steady = [Hit(START + 10 * n, ODD) for n in range(60)]
    lines = [*steady[:30], Hit(4e9, ODD), Hit(1e9, ODD), *steady[30:]]
    assert [row[1] for row in minutes(feed(Tracker(VisitorSettings()), lines))] == [6, 6, 6, 8, 6, 6, 6]


@pytest.mark.parametrize(("seed", "cap"), [(1, 10**6), (2, 40), (3, 1)])
def test_neither_batching_nor_restarts_change_anything(seed, cap):
    rng = random.Random(seed)
    odd = [hit for n, one in enumerate(traffic.ODD_ONES) for hit in one(f"203.0.113.{n}", START + 900 * n)]
    hits = sorted(people(120) + odd + [Hit(START, "192.0.2.1", "/a.png", HOME, agent="curl/8")])
    lines = [str(hit) for hit in sorted(hits, key=lambda hit: hit.time + 20 * rng.random())]
    for n, event in enumerate(events(60)):
        lines.insert(25 * n, event)
    whole, parts = (Tracker(VisitorSettings(max_visitors=cap)) for _ in range(2))
    expected, got = feed(whole, lines), []
    while lines:
        size = rng.choice((1, 7, 150))
        got.append(feed(parts, lines[:size]))
        del lines[:size]
        saved, arrays = stored(parts)
        arrays = {name: np.frombuffer(data, snapshot.DTYPES[name]).copy() for name, data in arrays.items()}
        parts = snapshot.restore(msgspec.msgpack.decode(saved, type=snapshot.TrackerSnapshot), arrays)
    assert minutes(*got) == minutes(expected)
    assert list(views.everyone(parts)) == list(views.everyone(whole)) and views.sites(parts) == views.sites(whole)
    assert (parts.state.norms == whole.state.norms).all() and parts.evidence == whole.evidence


@pytest.mark.parametrize(
    "bad", [{"proxies": ["10.0.0.0/33"]}, {"hash_key": "short"}, {"hash_key": "k" * 16, "block_list": True}]
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(bad, VisitorSettings)


def forum(rng, posts, count, start=START, pause=5, users=1000, name="user"):
    rows = ({"visitor": f"{name}{rng.randrange(users)}", "time": start + pause * n} for n in range(count))
    return [json.dumps(row | {"posts": posts(rng), "typing": rng.gauss(60, 9)}) for row in rows]


SKEWED = {
    "mostly none": lambda rng: 0 if rng.random() < 0.9 else int(rng.lognormvariate(1.5, 1)),
    "a price now and then": lambda rng: 0 if rng.random() < 0.92 else round(rng.lognormvariate(4, 1), 2),
    "hardly ever": lambda rng: 0 if rng.random() < 0.98 else int(rng.lognormvariate(2, 1)),
    "tiny and spread wide": lambda rng: rng.lognormvariate(-5, 1.5),
    "a power law": lambda rng: int(rng.paretovariate(1.5)),
    "fractions of a second": lambda rng: rng.lognormvariate(-3, 1),
}


@pytest.mark.parametrize("shape", SKEWED)
@pytest.mark.parametrize("count", [1500, 10_000])
def test_skewed_numbers_flag_few_and_still_the_extreme(shape, count):
    lines = forum(random.Random(1), SKEWED[shape], count)
    tracker = tracked([*lines, json.dumps({"visitor": "odd", "time": START + 5 * count, "posts": 1e6})])
    [site] = views.sites(tracker)
    assert site.flagged <= 0.01 * site.judged and verdict(tracker, "odd").flagged


@pytest.mark.parametrize("seed", [0, 10])
def test_the_first_few_users_do_not_narrow_a_number(seed):
    [site] = views.sites(tracked(forum(random.Random(seed), SKEWED["mostly none"], 600, users=200)))
    assert site.flagged <= 0.01 * site.judged


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_purchase_flags_at_most_one_in_a_hundred_of_few_users(seed):
    rng = random.Random(seed)
    lines = forum(rng, lambda rng: 0 if rng.random() < 0.97 else round(rng.lognormvariate(4, 1.2), 2), 600, users=200)
    [site] = views.sites(tracked(lines))
    assert site.flagged <= 0.01 * site.judged


@pytest.mark.parametrize(
    ("shape", "seed"),
    [
        ("mostly none", 76),
        ("a price now and then", 0),
        ("hardly ever", 58),
        ("tiny and spread wide", 2),
        ("tiny and spread wide", 37),
    ],
)
def test_skewed_numbers_flag_at_most_one_of_a_hundred_and_ten_users(shape, seed):
    [site] = views.sites(tracked(forum(random.Random(seed), SKEWED[shape], 1100, users=110)))
    assert site.flagged <= 1


@pytest.mark.parametrize(("first", "others", "is_flagged"), [(60, 2, True), (60, 3, False), (1e6, 3, True)])
def test_the_first_buyer_is_flagged_until_several_others_have_bought_as_much(first, others, is_flagged):
    amounts = [0] * 100 + [first] + [40] * others + [0] * 10
    events = ({"visitor": f"user{n}", "time": START + 5 * n, "amount": amount} for n, amount in enumerate(amounts))
    flagged = [one.visitor for one in views.everyone(tracked(map(json.dumps, events))) if one.flagged]
    assert flagged == ["user100"] * is_flagged


@pytest.mark.parametrize(("count", "pause", "users"), [(3000, 1, 10**6), (400, 50, 8)])
def test_neither_a_flood_of_accounts_nor_a_few_busy_ones_become_a_tail(count, pause, users):
    rng = random.Random(1)
    lines = forum(rng, lambda rng: rng.randrange(4), 1800, pause=60, users=10**6)
    lines += forum(rng, lambda _: 400, count, START + 86_400, pause, users, "bot")
    tracker = tracked(sorted(lines, key=lambda line: json.loads(line)["time"]))
    bots = [one for one in views.everyone(tracker) if one.visitor.startswith("bot")]
    late = json.dumps({"visitor": "late", "time": START + 108_000, "posts": 400})
    feed(tracker, [late])
    assert sum(one.flagged for one in bots) > 0.95 * len(bots) and verdict(tracker, "late").flagged
