"""Real Chromium, and pages in which any script error, or anything that the security policy blocks, fails the test."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import find_program

_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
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
def chromium():
    program = find_program("chromium")
    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_FLAGS.split(), "--disable-sync"])


@contextmanager
def watched_page(browser, **options):
    """The page's `asked` lists the addresses that it has requested."""
    with browser.new_context(timezone_id="UTC", **options) as context:
        context.set_default_timeout(_PATIENCE)
        page, faults = context.new_page(), []
        page.asked = []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        yield page
        assert not [fault for fault in faults if "Failed to load resource" not in str(fault)]


def pixels(chart, variable):
    chart.scroll_into_view_if_needed()
    expect(chart.locator("canvas").first).to_be_visible()
    return chart.evaluate(_PIXELS, variable)


def fits_the_screen(page):
    return page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.table')]"
        ".every((one) => one.scrollWidth <= one.clientWidth)"
    )
