"""The words in which the page's views say what was seen, in a real browser."""

from playwright.sync_api import expect

from sentinel.engine.alerts.alert import Alert, Blamed
from sentinel.replay.report_data import ReportData
from sentinel.replay.reports import of_replay
from sentinel.replay.run import Result
from sentinel.serve.report import write_report
from tests.support.browser import MARKUP, PHONE, fits_the_screen, real_browser, watched_page
from tests.support.histories import START

SAID = {
    "stuck": {"finding": "frozen", "seconds": 7200},
    "stopped reporting": {"finding": "absent", "seconds": 600},
    "drifting down": {"finding": "drift", "per_day": -1.5},
    "jumped up": {"finding": "leap"},
    f"out of step with {MARKUP}": {"finding": "sibling", "sibling": MARKUP},
    "outside its usual modes": {"finding": "mode"},
    "above normal": {},
}


def test_findings_and_acceptance_are_said_in_words(tmp_path):
    blame = [Blamed(f"s{n}", 50, 40, 35, 45, **fields) for n, fields in enumerate(SAID.values())]
    common = {"entity": "web", "kind": "anomaly", "start": START, "end": START + 600, "active": False}
    alerts = {one.series: Alert(id=one.series, blame=(one,), **common) for one in blame}
    alerts["all"] = Alert(id="all", blame=tuple(blame), accepted=True, **common)
    result, report = Result("web", {1e-5: alerts}, start=START, end=START + 600), tmp_path / "report.html"
    write_report(report, of_replay([result], ReportData(), 1e-5))
    with real_browser() as browser, watched_page(browser) as page:
        page.goto(report.as_uri())
        for n, words in enumerate(SAID):
            expect(page.get_by_role("link", name=f"web: s{n} {words}", exact=True)).to_be_visible()
        expect(page.locator("td.wide .pill", has_text="accepted as the new normal")).to_have_count(1)
        page.get_by_role("link", name="with 6 more series").click()
        expect(page.locator(".note.info")).to_contain_text("did not recover")
        expect(page.locator("tbody td:first-child p")).to_have_text(list(SAID))
        expect(page.locator("tbody td:last-child")).to_contain_text(["for 2 h", "for 10 min", "-1.5 a day"])
        page.set_viewport_size(PHONE)
        assert fits_the_screen(page)
