import gzip
import io
import json
import random
from datetime import UTC

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.common.requests import MAX_NUMBERS, Mark, Requests
from sentinel.ingest.access_logs.decoder import AccessDecoder
from sentinel.ingest.access_logs.files import blocks
from sentinel.ingest.access_logs.parser import MAX_LINE_BYTES, AccessParser
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.mqtt.message import Message
from sentinel.visitors import views
from sentinel.visitors.settings import VisitorSettings
from sentinel.visitors.tracker import Tracker
from tests.support.traffic import BROWSER, NOW, START, Hit

WHEN = 1_790_000_000
REST = '[21/Sep/2026:16:13:20 +0200] "GET /cart?n=2 HTTP/1.1" 200 512'
COMBINED = f'203.0.113.9 - - {REST} "-" "{BROWSER}"'
CADDY = {
    "ts": WHEN,
    "request": {"remote_ip": "203.0.113.9", "method": "GET", "uri": "/cart?n=2", "headers": {"User-Agent": [BROWSER]}},
    "duration": 0.03,
    "size": 512,
    "status": 200,
}
NGINX = {
    "time_local": "21/Sep/2026:16:13:20 +0200",
    "remote_addr": "203.0.113.9",
    "remote_user": "",
    "request": "GET /cart?n=2 HTTP/1.1",
    "status": "200",
    "body_bytes_sent": "512",
    "http_referer": "",
    "http_user_agent": BROWSER,
    "request_time": 0.03,
}
SHORT_KEYS = {"t": WHEN, "ip": "203.0.113.9", "method": "GET", "uri": "/cart?n=2", "status": 200, "bytes": 512}
SAME_REQUEST = [
    COMBINED + "\r",
    "\ufeff" + COMBINED,
    "\0\0\0" + COMBINED,
    COMBINED[:-1],
    "shop.example:443 " + COMBINED,
    "10.0.0.1 " + COMBINED,
    COMBINED + ' "198.51.100.1" 0.031 upstream=10.0.0.5:80',
    COMBINED.replace("- -", "- ann [x] lee"),
    COMBINED.replace("- -", '- ""'),
    COMBINED.replace("- -", r"- a\"b"),
    COMBINED.replace("- -", "ident ann"),
    COMBINED.replace("203.0.113.9", "::ffff:203.0.113.9"),
    COMBINED.replace("21/Sep/2026:16:13:20 +0200", "2026-09-21T16:13:20+02:00"),
    json.dumps(CADDY),
    json.dumps(CADDY, separators=(",", ":")),
    json.dumps(CADDY | {"request": CADDY["request"] | {"remote_ip": "10.0.0.2", "client_ip": "203.0.113.9"}}),
    json.dumps(NGINX),
    json.dumps({"http": NGINX}),
    json.dumps(SHORT_KEYS | {"referer": "-", "ua": BROWSER}),
    json.dumps(SHORT_KEYS | {"t": "1790000000000", "referer": "-", "ua": BROWSER}),
]


def parse(*lines, live=True, **options):
    block = b"\n".join(line if isinstance(line, bytes) else line.encode() for line in lines)
    return AccessParser(VisitorSettings(**options), live=live).parse("shop", block, NOW)


def rows(requests):
    numbers = iter(requests.numbers.tolist())
    return [
        dict(zip(row.dtype.names, row.tolist(), strict=True))
        | {"visitor": requests.visitors[row["visitor"]], "crawler": requests.crawlers[row["crawler"]]}
        | {"numbers": {requests.number_names[n]: v for n, v in (next(numbers) for _ in range(row["number_count"]))}}
        for row in requests.columns
    ]


def one(line, **options):
    requests, unreadable = parse(line, **options)
    assert not unreadable
    (row,) = rows(requests)
    return row


def test_a_combined_line():
    expected = {"time": WHEN, "visitor": "203.0.113.9", "status": 200, "bytes": 512, "marks": Mark.UNREFERRED}
    assert one(COMBINED).items() >= expected.items()


@pytest.mark.parametrize("line", SAME_REQUEST)
def test_every_format_gives_the_same_request(line):
    assert rows(parse(line, line, COMBINED, line).requests) == [one(COMBINED)] * 4


def test_the_common_format_says_nothing_of_referrers():
    row = one(f"2001:DB8:0::1 - - {REST.replace('512', '-')}")
    assert (row["visitor"], row["marks"], row["bytes"]) == ("2001:db8::1", 0, 0)


@pytest.mark.parametrize("request_line", ["-", "", r"\x16\x03\x01", r"GET /a\"b\\ HTTP/1.1", "GET /caf\xe9"])
def test_a_garbled_request_still_counts(request_line):
    line = COMBINED.replace("GET /cart?n=2 HTTP/1.1", request_line).encode("latin-1")
    assert one(line)["visitor"] == "203.0.113.9"


def test_json_with_raw_bytes():
    assert one(json.dumps(NGINX).encode().replace(b"/cart", b"/caf\xe9"))["status"] == 200


@pytest.mark.parametrize(
    ("path", "is_asset"),
    [
        ("/a.CSS?v=2", True),
        ("/image/61/200x200", True),
        ("/images/", False),
        ("/static/a.html", False),
        ("/a", False),
        ("/thumb.php?id=7", True),
        ("/images/shell.php", False),
    ],
)
def test_assets(path, is_asset):
    assert bool(one(str(Hit(START, "192.0.2.1", path)))["marks"] & Mark.ASSET) == is_asset


@pytest.mark.parametrize(
    ("peer", "header", "visitor"),
    [
        ("10.0.0.2", "198.51.100.7", "198.51.100.7"),
        ("10.0.0.2", "6.6.6.6, 198.51.100.7, 10.0.0.3", "198.51.100.7"),
        ("10.0.0.2", "junk, 2001:db8::7", "2001:db8::7"),
        ("10.0.0.2", "6.6.6.6, junk", "10.0.0.2"),
        ("10.0.0.2", "-", "10.0.0.2"),
        ("192.0.2.1", "6.6.6.6", "192.0.2.1"),
    ],
)
def test_forwarded_for_counts_only_behind_a_configured_proxy(peer, header, visitor):
    caddy = CADDY | {"request": CADDY["request"] | {"remote_ip": peer, "headers": {"X-Forwarded-For": [header]}}}
    for line in (
        f'{Hit(START, peer)} 0.031 "10.0.0.9:8080" "{header}"',
        json.dumps(NGINX | {"remote_addr": peer, "http_x_forwarded_for": header}),
        json.dumps(caddy),
    ):
        row = one(line, proxies=("10.0.0.0/8",))
        assert (row["visitor"], bool(row["marks"] & Mark.PROXY)) == (visitor, visitor == "10.0.0.2")
        assert one(line)["visitor"] == peer


def test_crawlers_are_named():
    agent = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
    assert [one(str(Hit(START, "192.0.2.1", agent=one_)))["crawler"] for one_ in (agent, BROWSER)] == ["Googlebot", ""]


def test_an_applications_numbers_become_features():
    event = {"visitor": 42, "time": WHEN, "posts": 3, "typing": {"speed": 61.5}, "order_id": 9, "note": "x", "size": 2}
    row = one(json.dumps(event))
    assert (row["visitor"], row["time"]) == ("42", WHEN)
    assert row["numbers"] == {"posts": 3, "size": 2, "typing.speed": 61.5}
    assert one('{"visitor": "a", "posts": "3"},')["numbers"] == {"posts": 3}
    assert one('{"user_id": "ann", "a": NaN, "b": 1e999, "c": 1}')["numbers"] == {"c": 1}
    assert len(one(json.dumps({"visitor": "a"} | {f"n{n}": n for n in range(99)}))["numbers"]) == MAX_NUMBERS


def test_with_a_key_the_batch_holds_no_address():
    lines = [f'{Hit(START, "10.0.0.2", "/203.0.113.9", "http://203.0.113.9/", agent="bot203.0.113.9")} "203.0.113.9"']
    first, second = (parse(*lines, COMBINED, hash_key=key * 16, proxies=("10.0.0.2",)).requests for key in "ab")
    stored = msgspec.msgpack.encode(first)
    assert b"0.113" not in stored and b"10.0.0" not in stored and bytes([203, 0, 113, 9]) not in stored
    assert len(first.visitors) == 1 and first.visitors != second.visitors
    assert msgspec.msgpack.decode(stored, type=Requests) == first


def test_unreadable_lines_are_counted_and_cost_no_other():
    bad = [
        "time,cpu",
        COMBINED[:40],
        COMBINED.replace("21/Sep", "31/Sep"),
        COMBINED.replace("203.0.113.9", "=cmd()"),
        COMBINED.replace("/cart", "/" + "a" * MAX_LINE_BYTES),
        '{"cpu": 1}',
        '{"visitor": "a", "time": "soon", "n": 1}',
        json.dumps({"visitor": "a" * 129}),
        '{"a":' * 20_000,
    ]
    requests, unreadable = parse(COMBINED, *bad, "", '{"visitor": "b", "n": 2}')
    assert unreadable == list(range(1, len(bad) + 1))
    assert [row["numbers"] for row in rows(requests)] == [{}, {"n": 2}]


def test_a_file_needs_times():
    line = json.dumps({key: value for key, value in SHORT_KEYS.items() if key != "t"})
    assert parse(line, live=False).unreadable == [0]
    assert one(line)["time"] == NOW


def test_an_endless_line_is_never_held_whole():
    packed = gzip.compress(f"{COMBINED}\n".encode() + b"a" * (40 << 20) + f"\n{COMBINED}\n".encode(), 1)
    pieces = list(blocks(gzip.GzipFile(fileobj=io.BytesIO(packed))))
    assert max(map(len, pieces)) < 3 << 20
    results = [parse(piece) for piece in pieces]
    assert (sum(len(one.requests) for one in results), sum(len(one.unreadable) for one in results)) == (2, 1)


def test_messages_become_a_batch_for_each_site(caplog):
    rejections = Rejections()
    events = [{"visitor": "a", "n": 1}, {"visitor": "b", "n": 2}]
    messages = [
        Message("visitors/shop", COMBINED.encode()),
        Message("visitors/app", json.dumps(events, indent=1).encode()),
        Message("visitors/app", json.dumps(events[0], indent=1).encode()),
        Message("visitors/shop", f"{COMBINED}\n203.0.113.9 junk\n".encode()),
        Message("visitors/shop", COMBINED.encode(), retained=True),
        Message("visitors/shop", b"x" * 1001),
        Message("visitors/", COMBINED.encode()),
        Message("metrics/shop", COMBINED.encode()),
    ]
    batches = AccessDecoder(VisitorSettings(), UTC, rejections, 1000).decode(messages, NOW)
    assert [(batch.site, len(batch)) for batch in batches] == [("shop", 2), ("app", 3)]
    assert rejections.counts == dict.fromkeys(("unreadable_request", "too_large", "name_too_long", "retained"), 1)
    assert "203.0.113.9" not in caplog.text


def escaped(text, quote):
    return "".join(quote(chr(b)) if b in b'"\\' else chr(b) if 32 <= b < 127 else rf"\x{b:02X}" for b in text.encode())


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.ip_addresses(), st.integers(10**9, 4 * 10**9), st.lists(st.text(), min_size=4, max_size=4), st.booleans())
def test_no_text_of_a_client_changes_who_it_is(address, time, texts, apache):
    user, path, referrer, agent = (escaped(t, lambda c: "\\" + c if apache else rf"\x{ord(c):02X}") for t in texts)
    line = str(Hit(time, str(address), "/" + path, referrer, 418, agent=agent))
    row = one(line.replace(" - - ", f" - {user.strip() or '-'} ", 1), proxies=("0.0.0.0/0",))
    assert row["visitor"] == one(str(Hit(time, str(address))))["visitor"]
    assert (row["time"], row["status"], row["bytes"]) == (time, 418, 5000)


def test_fuzz():
    rng = random.Random(6)
    seeds = [line.encode() for line in (*SAME_REQUEST, '{"visitor": "a", "time": 1790000000, "n": [1, 2.5], "m": 3}')]
    spice = [b'"', b"\\", b"[", b"{", b" ", b"\xff", b"9" * 400, b"-", b"null", b"true", b"[]", b"1e99", rb"\ud800"]
    values = [None, True, -1, 10**400, 1e29, "", "nan", "\ud800", [], [[1]], {}, {"a": 1}, "9999-12-31T23:59:59"]
    lines = []
    for _ in range(4000):
        line = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(line))
            line[at : at + rng.choice((0, 1, 5))] = rng.choice(spice)
        document = dict(rng.choice((NGINX, CADDY, SHORT_KEYS, {"visitor": "a", "time": WHEN, "n": 1, "path": "/"})))
        document[rng.choice(list(document))] = rng.choice(values)
        lines += [bytes(line), json.dumps(document).encode()]
    requests, unreadable = parse(*lines, proxies=("203.0.113.0/24",))
    assert len(requests) + len(unreadable) == len(lines) and min(len(requests), len(unreadable)) > 1000
    assert (
        rows(requests)[:150]
        == [row for line in lines[:900] for row in rows(parse(line, proxies=("203.0.113.0/24",)).requests)][:150]
    )
    tracker = Tracker(VisitorSettings())
    tracker.feed(msgspec.msgpack.decode(msgspec.msgpack.encode(requests), type=Requests))
    assert all(0 <= (visitor.score or 0) < float("inf") for visitor in views.everyone(tracker))
    assert msgspec.json.encode([views.sites(tracker), views.ranked(tracker)])
