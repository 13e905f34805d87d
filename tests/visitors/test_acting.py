"""A visitor's evidence, and what an operator can do about a visitor."""

import time

import pytest

from sentinel.config import Settings
from sentinel.engine.commands import Tick
from sentinel.ingest.mqtt.message import Message
from sentinel.visitors import details, evidence, views
from sentinel.visitors.commands import ForgetVisitor, MarkKnown
from sentinel.visitors.settings import VisitorSettings
from tests.support import traffic
from tests.support.stream import opened
from tests.support.traffic import START, Hit, feed, people, tracked

ODD, LATER, KEY = "203.0.113.7", START + 8000, "correct horse battery"
PEOPLE = people(60)
PROBES = [
    Hit(LATER + 2 * n, ODD, f"/wp-admin{';sid=secret' * (n % 2)}?token=secret{n}", status=404, agent="Prober/1")
    for n in range(300)
]


def on_disk(folder, text):
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def take(pipeline, hits):
    pipeline.take([Message("visitors/shop", traffic.log_of(hits))], time.time())
    pipeline.sync()


def serial(pipeline, visitor):
    with pipeline.visitors() as tracker:
        return tracker.serial_of("shop", visitor)


def test_only_a_suspicious_visitor_has_evidence_and_it_has_no_query():
    tracker = tracked(PEOPLE + PROBES)
    found = details.evidence_of(tracker, "shop", ODD)
    count = sum(hit.time >= found.since for hit in PROBES)
    assert found.requests == sum(found.timeline) == count >= 296 and len(found.timeline) <= evidence.MOST_STEPS
    assert (found.paths, found.statuses, found.agents) == tuple(
        [(text, count)] for text in ("/wp-admin", "404", "Prober/1")
    )
    assert len(tracker.evidence.trails) == 1


def test_evidence_is_bounded_and_keeps_what_is_common(monkeypatch):
    monkeypatch.setattr(evidence, "MOST_TRAILS", 16)
    hits = [
        Hit(LATER + 90 * n, ODD, f"/{n}{'x' * 999}" if n % 3 else "/again", agent=f"{n} " * 500) for n in range(3000)
    ]
    tracker = tracked(PEOPLE + hits)
    [trail] = tracker.evidence.trails.values()
    assert len(trail.paths) <= 40 and max(map(len, trail.paths)) <= 120 and len(trail.timeline) <= 60
    assert len(trail.agents) <= 8 and max(map(len, trail.agents)) <= 200
    path, count = details.evidence_of(tracker, "shop", ODD).paths[0]
    assert path == "/again" and 990 <= count <= 1000
    feed(tracker, [hit for n in range(50) for hit in traffic.scanner(f"192.0.2.{n}", hits[-1].time + n)])
    assert len(tracker.evidence.trails) <= 16


@pytest.mark.parametrize(("settings", "is_kept"), [({}, False), ({"keep_evidence": True}, True)])
def test_with_a_hash_key_there_is_no_evidence_unless_it_is_asked_for(tmp_path, settings, is_kept):
    with opened(tmp_path, Settings(visitors=VisitorSettings(hash_key=KEY, **settings))) as (pipeline, _):
        take(pipeline, PEOPLE + PROBES)
        assert on_disk(tmp_path, "wp-admin") == on_disk(tmp_path, "Prober/1") == is_kept


def test_the_disk_holds_only_suspicious_paths_and_those_go_with_their_visitor(tmp_path):
    with opened(tmp_path) as (pipeline, _):
        take(pipeline, PEOPLE + PROBES)
        pipeline.submit(MarkKnown(serial(pipeline, PEOPLE[0].address), True))
        with pipeline.visitors() as tracker:
            before = details.evidence_of(tracker, "shop", ODD)
    assert on_disk(tmp_path, "wp-admin") and not any(
        on_disk(tmp_path, text) for text in ("/products", "Firefox", "secret")
    )
    with opened(tmp_path) as (pipeline, _):
        with pipeline.visitors() as tracker:
            assert details.evidence_of(tracker, "shop", ODD) == before and len(views.known(tracker)) == 1
        pipeline.submit(ForgetVisitor(serial(pipeline, ODD)))
        pipeline.leave()
        assert not any(on_disk(tmp_path, text) for text in (ODD, "wp-admin", "Prober"))


def test_turning_evidence_off_erases_it(tmp_path):
    with opened(tmp_path) as (pipeline, _):
        take(pipeline, PEOPLE + PROBES)
        pipeline.configure(Settings(visitors=VisitorSettings(keep_evidence=False)))
        pipeline.leave()
        assert on_disk(tmp_path, ODD) and not on_disk(tmp_path, "wp-admin")


def standing(tracker):
    [site] = views.sites(tracker)
    is_top, is_blocked = views.ranked(tracker)[0].visitor == ODD, bool(views.block_list(tracker, LATER + 600))
    return {is_top, is_blocked, bool(site.flagged), bool(site.active), views.find(tracker, "shop", ODD).flagged}


def test_a_known_visitor_is_off_every_list_until_that_is_undone():
    tracker = tracked(PEOPLE + PROBES[:250], block_list=True)
    tracker.apply(MarkKnown(tracker.serial_of("shop", ODD), True))
    assert standing(tracker) == {False}
    feed(tracker, PROBES[250:])
    assert standing(tracker) == {False}
    tracker.apply(MarkKnown(tracker.serial_of("shop", ODD), False))
    assert standing(tracker) == {True}


def test_a_known_mark_outlasts_a_pause_and_the_cap_though_its_evidence_does_not():
    tracker = tracked(PEOPLE + PROBES, max_visitors=100)
    tracker.apply(MarkKnown(tracker.serial_of("shop", ODD), True))
    feed(tracker, people(300, start=LATER + 1000, prefix="198.52"))
    tracker.tick(Tick(traffic.NOW + 30 * 86400, 0.0))
    assert [one.visitor for one in views.everyone(tracker)] == [ODD] and not tracker.evidence.trails
    feed(tracker, [hit._replace(time=hit.time + 86400) for hit in PROBES])
    assert not views.find(tracker, "shop", ODD).flagged
    tracker.apply(ForgetVisitor(tracker.serial_of("shop", ODD)))
    assert views.known(tracker) == []


@pytest.mark.parametrize("allowed", [{"allow_networks": ("203.0.113.0/24",)}, {"allow_agents": ("prober",)}])
def test_allow_listing_takes_a_flagged_visitor_off_the_top_at_once(allowed):
    tracker = tracked(PEOPLE + PROBES, block_list=True)
    tracker.configure(VisitorSettings(block_list=True, **allowed))
    assert standing(tracker) == {False}
    tracker.configure(VisitorSettings(block_list=True))
    assert standing(tracker) == {True}


def test_a_hashed_visitor_leaves_the_top_with_its_first_allowed_request():
    tracker = tracked(PEOPLE + PROBES, hash_key=KEY)
    settings = VisitorSettings(hash_key=KEY, allow_agents=("prober",))
    tracker.configure(settings)
    feed(tracker, PROBES[-1:], settings=settings)
    assert not any(one.flagged for one in views.everyone(tracker))
