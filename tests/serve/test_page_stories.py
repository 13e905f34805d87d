"""An incident's timeline and "What changed?", in a real browser."""

import time

import pytest
from playwright.sync_api import expect

from tests.serve.test_page import served
from tests.support.browser import MARKUP, PHONE, fits_the_screen, real_browser, watched_page
from tests.support.source import EngineSource

WEB = [f"web{n}" for n in range(6)]


@pytest.fixture(scope="module")
def source():
    """The database slows, and after eight minutes the web hosts do. One more host moves too little to alert."""
    source = EngineSource()
    source.configure(detection={"rule": [{"series": "disk*", "runbook": "https://wiki.example/disk"}]})
    source._start = time.time() - 60 * 3020
    for minute, samples in ((-1, 3000), *((minute, 1) for minute in range(20))):
        source.feed(MARKUP, samples, 60, disk_latency_ms=200 if minute >= 0 else 20)
        source.feed("quiet", samples, 60, cpu_percent=51.2 if minute >= 0 else 50)
        for host in WEB:
            source.feed(host, samples, 60, latency_ms=1000 if minute >= 8 else 100)
    with served(source):
        yield source


@pytest.fixture(scope="module")
def browser():
    with real_browser() as browser:
        yield browser


@pytest.mark.parametrize("screen", [{"width": 1200, "height": 900}, PHONE])
def test_from_an_incident_to_its_first_mover_and_to_what_else_changed(source, browser, screen):
    with watched_page(browser, viewport=screen) as page:
        page.goto(source.url)
        page.get_by_role("link", name="Latency is up to 10 times normal on 6 of 6 web hosts").click()
        steps = page.locator(".timeline li")
        expect(steps).to_have_count(2)
        for words in ("moved first", MARKUP, "ms at worst"):
            expect(steps.first).to_contain_text(words)
        for words in ("8 min later", "6 of 6 in the group web"):
            expect(steps.last).to_contain_text(words)
        expect(page.get_by_role("link", name="Runbook")).to_have_attribute("href", "https://wiki.example/disk")
        expect(page.locator("a.row")).to_have_count(7)
        assert fits_the_screen(page)

        page.get_by_role("link", name="What changed around then?").click()
        rows = page.locator("tbody tr")
        expect(rows.filter(has_text="quiet: cpu_percent")).to_contain_text("rose to 5")
        expect(rows.first).to_contain_text(MARKUP)
        assert fits_the_screen(page) and not source.engine.alerts.find("quiet", "anomaly")

        page.get_by_label("From").fill("2020-01-01T10:00")
        page.get_by_label("To", exact=True).fill("2020-01-01T09:00")
        page.get_by_role("button", name="Show").click()
        expect(page.get_by_text("Nothing stands out")).to_be_visible()
        assert page.url.endswith("#/changes/1577872800-1577869200")
        page.get_by_role("link", name="Hour", exact=True).click()
        rows.get_by_role("link", name="web3").click()
        expect(page.locator("h1")).to_contain_text("web3")


def test_the_list_of_alerts_goes_back_to_a_time(source, browser):
    with watched_page(browser, viewport=PHONE) as page:
        page.goto(f"{source.url}#/alerts")
        incident = page.get_by_role("link", name="6 of 6 web hosts")
        expect(incident).to_be_visible()
        page.get_by_label("Up to").fill(time.strftime("%Y-%m-%dT%H:%M", time.gmtime(source._start + 60 * 3004)))
        expect(incident).to_have_count(0)
        page.reload()
        expect(page.get_by_text("The last 1,000 that began by")).to_be_visible()
        expect(page.locator("a.row")).to_contain_text([MARKUP])
        assert fits_the_screen(page) and incident.count() == 0
