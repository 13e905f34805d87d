"""A real browser, and pages in which any script error, or anything that the security policy blocks, fails the test.

It is Chromium, unless TEST_BROWSER names a Firefox. Playwright drives that by WebDriver BiDi, and from 1.65 on sends a
command that Firefox ESR 153 does not know. So:

    TEST_BROWSER=firefox-esr uv run --with 'playwright<1.65' python -m pytest tests/serve tests/replay/test_reports.py
"""

import os
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import find_program

_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
# Playwright makes a fresh profile, without updates or telemetry. These stop Firefox's other calls home.
_PREFERENCES = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
_PATIENCE = 60_000  # milliseconds, for a loaded machine
PHONE = {"width": 360, "height": 740}
MARKUP = '</script><!--<img src=x onerror="alert(1)">'

# How many of a chart's pixels have the colour of a CSS variable.
_PIXELS = """(chart, variable) => {
  const probe = new OffscreenCanvas(1, 1).getContext("2d");
  probe.fillStyle = getComputedStyle(chart).getPropertyValue(variable);
  probe.fillRect(0, 0, 1, 1);
  const wanted = probe.getImageData(0, 0, 1, 1).data;
  let count = 0;
  for (const canvas of chart.querySelectorAll("canvas")) {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    for (let at = 0; at < data.length; at += 4) count += wanted.every((one, n) => Math.abs(one - data[at + n]) < 8);
  }
  return count;
}"""


@contextmanager
def real_browser():
    name = os.environ.get("TEST_BROWSER", "chromium")
    program = find_program(name)
    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        if "firefox" in name:
            environment = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}  # or it ignores `services.settings.server`
            yield playwright.firefox.launch(
                executable_path=program, channel="moz-firefox", firefox_user_prefs=_PREFERENCES, env=environment
            )
        else:
            yield playwright.chromium.launch(executable_path=program, args=[*_FLAGS.split(), "--disable-sync"])


@contextmanager
def watched_page(browser, **options):
    """The page's `asked` lists the addresses that it has requested."""
    with browser.new_context(timezone_id="UTC", **options) as context:
        context.set_default_timeout(_PATIENCE)
        page, faults = context.new_page(), []
        page.asked = []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        yield page
        unexpected = [fault for fault in faults if "Failed to load resource" not in str(fault)]
        assert not unexpected, unexpected


def skip_rest_in_firefox(page, action):
    if page.context.browser.browser_type.name == "firefox":
        pytest.skip(f"Playwright cannot {action} in Firefox")


def pixels(chart, variable):
    chart.scroll_into_view_if_needed()
    expect(chart.locator("canvas").first).to_be_visible()
    return chart.evaluate(_PIXELS, variable)


def fits_the_screen(page):
    return page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.table')]"
        ".every((one) => one.scrollWidth <= one.clientWidth)"
    )
