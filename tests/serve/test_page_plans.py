"""Events and forecasts on the page, in real Chromium."""

import time

from playwright.sync_api import expect

from tests.serve.test_page import browser, page, source  # noqa: F401
from tests.support.browser import MARKUP


def test_an_event_is_marked_at_its_time_named_in_the_alert_and_listed(page, source):  # noqa: F811
    source.break_down("web")
    [chart] = source.client.get("/api/entity/charts?entity=web").json["charts"]
    middle = (chart["time"][0] + chart["time"][-1]) / 2
    for moment, text in ((middle, "v1"), (time.time() - 30, MARKUP)):
        source.client.post("/api/events", json={"match": "w*", "text": text, "time": moment})
    page.goto(f"{source.url}#/entity/web")
    expect(page.locator(".alert .pill", has_text=f"after deploy {MARKUP}")).to_be_visible()
    expect(page.locator("section", has_text="Events").locator("tbody b")).to_have_text(
        [f"deploy {MARKUP}", "deploy v1"]
    )
    pane = page.locator(".charts .u-over").first
    expect(pane.locator(".event-mark")).to_have_count(2)
    mark, frame = pane.locator(".event-mark", has_text="deploy v1").bounding_box(), pane.bounding_box()
    assert 0.47 < (mark["x"] - frame["x"]) / frame["width"] < 0.51
