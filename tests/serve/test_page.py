"""The page in a real browser, before a real engine."""

import getpass
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from sentinel.common.quantities import UNITS, written
from sentinel.common.samples import Batch, Shape
from sentinel.common.secret import Secret
from sentinel.engine.alerts.alert import Blamed
from sentinel.engine.commands import Tick
from tests.support import traffic
from tests.support.browser import (
    MARKUP,
    PHONE,
    fits_the_screen,
    pixels,
    real_browser,
    skip_rest_in_firefox,
    watched_page,
)
from tests.support.programs import find_program, free_port, listening, wait_for
from tests.support.source import AWKWARD_NAMES, EngineSource

NGINX = """
daemon off; user %(user)s; pid nginx.pid; events {}
http {
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t; access_log off;
  server {
    listen 127.0.0.1:%(port)d;
    location /ops/sentinel/ { proxy_pass %(url)s; proxy_set_header Host $http_host; }
    location /other-host/ { proxy_pass %(url)s; }
  }
}
"""


@pytest.fixture(scope="module")
def browser():
    with real_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page


@contextmanager
def served(source, port=0):
    server = make_server("127.0.0.1", port, source.client.application, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    source.port, source.url = server.port, f"http://127.0.0.1:{server.port}/"
    try:
        yield source
    finally:
        server.shutdown()


@pytest.fixture
def source():
    with served(EngineSource()) as source:
        yield source


def come_back(page):
    """A tab that comes to the front refreshes at once."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_an_empty_page_says_how_to_send_data_and_then_fills_by_itself(page, source):
    page.goto(source.url)
    expect(page.locator("main")).to_contain_text("mosquitto_pub -t metrics/web1")
    source.feed("web1", 10, cpu=30)
    expect(page.locator("h1")).to_have_text("Learning what is normal")
    expect(page.locator("tbody tr")).to_contain_text(re.compile(r"web1learning \d+%"))
    assert all(url.startswith(source.url) for url in page.asked)


def test_an_alert_leads_to_its_chart_and_its_entity(page, source):
    source.feed("calm", cpu=30)
    source.feed("web", a_memory=60, cpu=30)
    source.feed("web", 5, a_memory=60, cpu=900)
    page.goto(source.url)
    expect(page.locator("h1")).to_have_text("1 open alert")
    expect(page.locator("tbody b")).to_have_text(["web", "calm"])
    page.get_by_role("link", name="web: cpu above normal").click()
    expect(page.locator(".lead")).to_have_text(source.engine.alerts.find("web", "anomaly").summary)
    chart = page.locator("series-chart").first
    assert all(pixels(chart, colour) > 0 for colour in ("--value", "--warning-shade", "--critical"))
    page.locator("h1 a").click()
    expect(page.locator(".chart-title")).to_have_text(["cpu", "a_memory"])
    assert pixels(page.locator("series-chart").last, "--band") > 1000
    expect(page.locator(".mode.current")).to_have_count(1)
    light = pixels(chart, "--value")
    skip_rest_in_firefox(page, "change the colour scheme")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", "rgb(13, 17, 24)")
    wait_for(lambda: pixels(chart, "--value") > light / 2)


def test_a_filling_disk_is_charted_up_to_its_limit(page, source):
    source.feed("db", disk=70)
    blame = (Blamed("disk", observed=70, expected=100, low=100, high=100, seconds_left=3 * 3600),)
    source.engine.alerts.fire("db", "exhaustion", time.time() - 600, 1, blame=blame, summary=str(blame[0]))
    page.goto(f"{source.url}#/alert/{source.engine.alerts.find('db', 'exhaustion').id}")
    expect(page.locator("h1")).to_have_text("db: disk runs out in 3 h")
    expect(page.locator("tbody td")).to_have_text(["disk", "70", "100", "3 h left"])
    assert pixels(page.locator("series-chart"), "--critical") > 500


def test_the_buttons_reach_the_engine(page, source):
    alert, book = source.break_down("web"), source.engine.alerts
    page.goto(f"{source.url}#/alert/{alert.id}")
    for label, word in (("This was real", "real"), ("This is normal", "normal")):
        page.get_by_role("button", name=label).click()
        expect(page.get_by_role("button", pressed=True)).to_have_text(label)
        assert book.by_id(alert.id).feedback == word
    page.get_by_role("button", name="Undo the mark").click()
    expect(page.get_by_role("button", pressed=True)).to_have_count(0)
    assert book.by_id(alert.id).feedback is None
    place = page.get_by_role("button", name="Mute for an hour").bounding_box()
    for _ in range(2):
        with page.expect_response("**/api/mute"):
            page.mouse.click(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
        expect(page.get_by_role("button", name="Unmute")).to_be_visible()
    assert book.excuses.muted_entities["web"] == pytest.approx(time.time() + 3600, abs=120)
    page.get_by_role("button", name="Unmute").click()
    expect(page.get_by_role("button", name="Unmute")).to_have_count(0)
    assert not book.excuses.muted_entities
    page.get_by_label("Cause").fill("backup")
    page.keyboard.press("Enter")
    expect(page.locator(".heading .marks")).to_contain_text("backup")
    assert book.by_id(alert.id).cause == "backup"


def test_the_keyboard_is_enough_and_a_refresh_keeps_its_place(page, source):
    source.feed("db", cpu=30)
    source.feed("Web", cpu=30)
    page.goto(source.url)
    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.type("/wEb")
    expect(page.locator("tbody b")).to_have_text(["Web"])
    page.keyboard.press("Tab")
    source.feed("web-2", cpu=30)
    source.feed("web-2", 5, cpu=900)
    come_back(page)
    expect(page.locator("tbody b")).to_have_text(["web-2", "Web"])
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Web")
    expect(page.locator("canvas").first).to_be_visible()
    for key in (*["Tab"] * 6, "Home"):  # past the three actions, the forecast and the search
        page.keyboard.press(key)
    expect(page.locator(".readout")).to_contain_text(re.compile(r"\d\d:\d\d:\d\d [\d.]+ · learning"))
    page.go_back()
    expect(page.get_by_label("Search entities")).to_have_value("wEb")


def test_any_name_stays_text_and_can_be_found_and_linked(browser, source):
    names = (*AWKWARD_NAMES, MARKUP, "..", "__proto__", "x" * 200)
    for name in names:
        source.feed(name, 3, **{name: 30})
    alert = source.break_down(MARKUP + "!", series=MARKUP)
    with watched_page(browser, viewport=PHONE) as page:
        for name in names:
            page.goto(f"{source.url}#/entity/{quote(name, safe='')}")
            page.wait_for_function("(name) => document.querySelector('.chart-title')?.textContent === name", arg=name)
            assert page.locator("h1 bdi").text_content() == name
            assert fits_the_screen(page)
        for address in (f"alert/{alert.id}", "alerts", ""):
            page.goto(f"{source.url}#/{address}")
            page.reload()
            expect(page.locator("main")).to_contain_text(f"{MARKUP} above normal")
            assert fits_the_screen(page) and not page.locator("main img, main script").count()
        for text, name in (("[X]", "[x]*"), ("A?B", "a?b=c&d#e%2F +"), ("__*", "__proto__")):
            page.get_by_label("Search entities").fill(text)
            expect(page.locator("tbody b")).to_have_text([name])


def test_an_address_that_leads_nowhere_says_so(page, source):
    for address, words in (
        ("alert/0123", "no open or recent alert"),
        ("entity/%zz", "no entity is named"),
        ("constructor", "nothing at this address"),
    ):
        page.goto(f"{source.url}#/{address}")
        expect(page.locator("main")).to_contain_text(words)


def test_a_fleet_that_falls_silent_is_one_incident_on_a_short_page(page, source):
    now = time.time()
    shapes = [Shape(f"host-{number}", ("cpu",)) for number in range(10_000)]
    for sample in range(12):
        batch = Batch(now)
        for shape in shapes:
            batch.add_table(shape, np.array([now + 10 * sample - 120]), np.ones(1))
        source.engine.feed(batch)
        source.engine.apply(Tick(now, 10))
    source.engine.apply(Tick(now, 600))
    page.goto(source.url)
    expect(page.locator("article h3")).to_have_text([re.compile("^No data from 10,000 of 10,000 hosts since ")])
    expect(page.locator(".more")).to_contain_text("50 of 10,000")
    assert page.locator("*").count() < 2000
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("tbody tr")).to_have_count(100)
    page.locator("article h3 a").click()
    page.get_by_role("link", name="stopped reporting").first.click()
    expect(page.locator(".note")).to_contain_text("an incident on many entities")


def test_trouble_shows_in_a_banner_over_what_was_last_known(page):
    source = EngineSource()
    source.feed("web", cpu=30)
    healthy = source.health()
    with served(source):
        source.health = lambda: replace(healthy, problem="no connection to the broker")
        page.goto(source.url)
        expect(page.get_by_role("alert")).to_have_text("Sentinel is not ready: no connection to the broker")
    come_back(page)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.locator("tbody b")).to_have_text(["web"])
    source.health = lambda: healthy
    with served(source, source.port):
        come_back(page)
        expect(page.locator(".status")).to_have_text("Live")
        expect(page.get_by_role("alert")).to_be_empty()


def test_it_works_with_a_token_behind_a_proxy_with_a_prefix(browser, tmp_path):
    port, credentials = free_port(), {"username": "anyone", "password": "a-token-0123456789"}
    command = [find_program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]
    with served(EngineSource(token=Secret(credentials["password"]))) as source:
        alert = source.break_down("web")
        (tmp_path / "nginx.conf").write_text(NGINX % {"user": getpass.getuser(), "port": port, "url": source.url})
        with watched_page(browser, http_credentials=credentials) as page, subprocess.Popen(command) as nginx:
            try:
                wait_for(lambda: listening(port))
                for prefix, outcome in (("ops/sentinel", "Marked as real"), ("other-host", "http.allowed_hosts")):
                    page.goto(f"http://127.0.0.1:{port}/{prefix}/#/alert/{alert.id}")
                    page.get_by_role("button", name="This was real").click()
                    expect(page.get_by_role("status")).to_contain_text(outcome)
                    assert pixels(page.locator("series-chart"), "--value")
            finally:
                nginx.terminate()


def test_visitors_models_and_inputs_show_what_the_daemon_knows(browser, source):
    with watched_page(browser, viewport=PHONE) as page:
        for view, words in (("visitors", "--follow"), ("models", "[[model]]"), ("inputs", "No message has arrived")):
            page.goto(f"{source.url}#/{view}")
            expect(page.locator("main")).to_contain_text(words)
        source.configure(model=[{"name": "load", "kind": "linear", "entity": "*", "inputs": ["a"], "target": "b"}])
        source.feed(MARKUP, a=10, b=20)
        start = time.time() - 7200
        hits = sorted(traffic.people(start=start) + traffic.scanner("203.0.113.7", start + 7000, 200))
        source.publish("visitors/shop", traffic.log_of(hits))
        source.publish("metrics/<b>web", b'{"cpu": 1}', b'{"cpu": ')
        page.get_by_role("link", name="Visitors").click()
        expect(page.locator("tbody tr").first).to_contain_text(re.compile("203.0.113.7unusual.*200 not found"))
        expect(page.locator("h2")).to_contain_text(["Kinds of visitor"])
        assert fits_the_screen(page)
        page.get_by_role("link", name="Models").click()
        expect(page.locator("main")).to_contain_text(
            f"b from a, on *EntityPredictionErrorTypical errorRows learned{MARKUP}"
        )
        assert fits_the_screen(page)
        page.get_by_role("link", name="Inputs").click()
        expect(page.locator("tbody tr").first).to_contain_text("metrics/<b>web1 malformed")
        page.locator("td summary").first.click()
        expect(page.get_by_role("link", name="<b>web")).to_be_visible()
        assert fits_the_screen(page)


def test_a_visitor_opens_to_its_evidence_and_can_be_marked_or_forgotten(browser, source):
    start, path, agent = time.time() - 7200, "/<img/src=x/onerror=alert(1)>" + "x" * 200, MARKUP.replace('"', "'")
    probes = [traffic.Hit(start + 5000 + n * n / 9, "203.0.113.7", path, status=404, agent=agent) for n in range(99)]
    tries = [traffic.Hit(start + 6000 + n, f"192.0.2.{n}", "/login", "-", 401, "POST") for n in range(60)]
    source.publish("visitors/a/b", traffic.log_of(sorted(traffic.people(start=start) + probes + tries)))
    with watched_page(browser, viewport=PHONE) as page:
        page.goto(f"{source.url}#/visitors/elsewhere")
        expect(page.locator("h1")).to_have_text("Not found")
        page.goto(f"{source.url}#/visitors")
        expect(page.locator(".way")).to_contain_text(re.compile("60 addresses POSTed.*Most asked for: /login"))
        page.get_by_role("link", name="203.0.113.7").click()
        expect(page.locator(".asked")).to_have_text([path[:120], "404", agent])
        assert page.locator(".activity span").count() > 10 and fits_the_screen(page)
        page.get_by_role("button", name="Mark as known").click()
        expect(page.locator("h1 .pill").first).to_have_text("known")
        page.get_by_role("link", name="All visitors").click()
        expect(page.locator("section", has_text="Most unusual first")).not_to_contain_text("203.0.113.7")
        page.locator("section", has_text="Marked as known").get_by_role("link").click()
        page.get_by_role("button", name="Undo the mark").click()
        expect(page.locator("h1 .pill").first).to_have_text("unusual")
        page.get_by_role("button", name="Forget this visitor").click()
        page.get_by_role("button", name="Yes, erase it").click()
        expect(page.locator("h1")).to_have_text("Visitors of a/b")
        expect(page.locator("main")).not_to_contain_text("203.0.113.7")


def test_charts_read_in_their_units_and_by_touch_on_a_phone(browser, source):
    disk = "node_filesystem_used_bytes{device=/dev/mapper/vg0-data,fstype=ext4,mountpoint=/var/lib/postgresql}"
    source.feed("db", stopped_ms=250)
    source.feed("db", 100, **{disk: 16 * 2**30, "jobs": 1})
    with watched_page(browser, viewport=PHONE, has_touch=True) as page:
        page.goto(f"{source.url}#/entity/db")
        readouts = ["usual 0 to", "latest 16 GiB", re.compile(r"nothing for 17 min; last 2\d\d(\.\d)? ms")]
        expect(page.locator(".readout")).to_contain_text(readouts)
        assert page.get_by_text(disk).first.evaluate("(one) => one.scrollWidth <= one.clientWidth")
        assert fits_the_screen(page)
        cases = [(value, unit + rate) for unit in UNITS for rate in ("", "/s") for value in (0, 0.25, -1.5, 90)]
        cases += [(3 * 2**40, "bytes"), (7200, "seconds"), (2500, "watts"), (12, "/s")]
        script = "(all) => import('./assets/quantities.js').then((q) => all.map((one) => q.quantity(...one, 4)))"
        assert page.evaluate(script, [list(one) for one in cases]) == [written(*one).replace(",", "") for one in cases]
        skip_rest_in_firefox(page, "tap")
        page.locator(".uplot + .uplot .u-over").first.tap()
        expect(page.locator(".readout").first).to_contain_text(re.compile(r"^(.*, )?\d\d:\d\d:\d\d [\d.]+ · "))
        tapped = page.locator(".readout").first.text_content()
        source.feed("db", 1, **{disk: 17 * 2**30, "jobs": 1})
        come_back(page)
        expect(page.locator("main")).to_contain_text("latest 17 GiB")
        assert tapped in page.locator(".readout").all_text_contents()


def test_a_mute_shows_everywhere_and_a_host_can_be_retired(page, source):
    alert = source.break_down("web")
    source.publish("metrics/web", b'{"other": 1}')
    page.goto(f"{source.url}#/entity/web")
    page.get_by_label("How long to mute").select_option("for a day")
    page.get_by_role("button", name="Mute", exact=True).click()
    expect(page.locator(".muting")).to_have_count(2)
    assert source.engine.alerts.excuses.muted_entities["web"] == pytest.approx(time.time() + 86400, abs=120)
    for address, marks in (("", 2), ("alerts", 2), (f"alert/{alert.id}", 1)):
        page.goto(f"{source.url}#/{address}")
        expect(page.locator(".muting")).to_have_count(marks)
    page.get_by_role("link", name="Mutes").click()
    page.get_by_role("row", name="web").get_by_role("button", name="Unmute").click()
    expect(page.locator("main")).to_contain_text("Nothing is muted")
    silence = source.engine.alerts.fire("web", "silence", time.time(), 1)
    page.goto(f"{source.url}#/alert/{silence.id}")
    page.get_by_label("Cause").fill("sold")
    page.keyboard.press("Enter")
    expect(page.locator(".heading .marks")).to_contain_text("sold")
    page.get_by_role("button", name="Retire…").click()
    assert "web" in source.engine.entity_names
    page.get_by_role("button", name="Retire it").click()
    expect(page.locator(".heading .marks")).to_contain_text("closed")
    page.get_by_role("link", name="Inputs").click()
    expect(page.locator("main")).to_contain_text("No topic matches")


def test_the_address_holds_a_search_and_back_finds_the_place(page, source):
    for number in range(120):
        source.feed(f"Zürich-{number}", 1, cpu=1)
    alerts = source.engine.alerts
    alerts.fire("Zürich-1", "model", time.time(), 0)
    alerts.escalate(alerts.fire("Zürich-2", "silence", time.time(), 0), time.time())
    page.goto(f"{source.url}#/?search=zurich")
    page.get_by_role("button", name="Show more").click()
    link = page.locator("tbody a").nth(90)
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    expect(page.locator("h1")).to_contain_text("Zürich")
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(100)
    assert page.evaluate("scrollY") == place > 1000
    page.get_by_role("link", name="Alerts").click()
    page.get_by_label("Which alerts").select_option("That paged")
    page.get_by_label("Search alerts").fill("zurich")
    expect(page).to_have_url(f"{source.url}#/alerts?show=paged&search=zurich")
    page.reload()
    expect(page.locator("tbody b")).to_have_text(["Zürich-2"])
    expect(page.get_by_label("Which alerts")).to_have_value("That paged")


def test_a_frozen_daemon_is_not_called_live(page, source):
    healthy, thawed = source.health(), threading.Event()
    page.clock.install(time=time.time() - 600)
    page.clock.pause_at(time.time())  # or a loaded machine's slow answers make the page ask less often
    page.goto(source.url)
    expect(page.locator(".status")).to_have_text("Live")
    source.health = lambda: thawed.wait() and replace(healthy, halted=11)
    try:
        page.clock.run_for(6500)
        assert "does not answer" in page.get_by_role("alert").text_content()
    finally:
        thawed.set()
    page.clock.resume()
    expect(page.get_by_role("alert")).to_contain_text("ingest has stalled")
