"""Events and forecasts on the page, in a real browser."""

import re
import time

import numpy as np
from playwright.sync_api import expect

from sentinel.common.samples import Batch, Shape
from tests.serve.test_page import browser, page, source  # noqa: F401
from tests.support.browser import MARKUP, PHONE, fits_the_screen, pixels, watched_page
from tests.support.world import DAY, World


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


def test_the_capacity_list_leads_to_a_forecast_with_its_band(browser, source):  # noqa: F811
    world = World(days=10, step=300)
    for name, growth in ((MARKUP, 4), ("slow", 1), ("steady", 0)):
        batch = Batch(time.time())
        values = np.column_stack([world.daily() + world.noise(3), 20 + growth * world.t / DAY + world.noise(0.1)])
        batch.add_table(Shape(name, ("cpu", "disk_used_percent")), time.time() - 10 * DAY + world.t, values)
        source.state.apply(batch)
    with watched_page(browser, viewport=PHONE) as phone:
        phone.goto(source.url)
        phone.get_by_role("link", name="Capacity").click()
        expect(phone.locator("tbody tr")).to_have_text(
            [re.compile(rf"{re.escape(MARKUP)}.*10 d"), re.compile("slow.*70 d")]
        )
        assert fits_the_screen(phone)
        phone.locator("tbody a").first.click()
        expect(phone.get_by_role("combobox", name="Forecast")).to_have_value("Next 4 weeks")
        expect(phone.locator(".readout")).to_contain_text("forecast 100%")
        assert fits_the_screen(phone)
        phone.get_by_label("Search series").fill("cpu")
        phone.get_by_role("combobox", name="Forecast").select_option("Next week")
        chart = phone.locator("series-chart", has_text="cpu")
        expect(chart.locator("[data-caption='17 d']")).to_be_visible()
        assert pixels(chart, "--band") > 200 and pixels(chart, "--value") > 100 and "ahead=7d" in phone.url
        chart.locator(".panes").press("Home")
        expect(chart.locator(".readout")).to_contain_text("hourly mean")
        for width in (700, 800, 950):  # the tabs fit too
            phone.set_viewport_size({"width": width, "height": 700})
            assert fits_the_screen(phone)
        phone.get_by_role("combobox", name="Forecast").select_option("Now")
        expect(chart.locator(".readout")).to_contain_text("usual")
