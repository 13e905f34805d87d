import time
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from sentinel.common.activity import busy_with, current_activity
from sentinel.common.secret import Secret
from sentinel.runtime.state import recover
from sentinel.serve.front import serving
from sentinel.serve.settings import HttpSettings
from sentinel.store.settings import StateSettings
from sentinel.store.store import Store
from tests.support.browser import real_browser, watched_page
from tests.support.daemon import Daemon
from tests.support.programs import SENTINEL, free_port, run_sentinel, wait_for
from tests.support.source import EngineSource

COMPILING = "starting: compiling the models, as only the first start must"


@pytest.mark.parametrize("words", ["run --no-broker", "run --cluster amqp://127.0.0.1:{port}", "demo"])
def test_a_first_start_says_that_it_compiles_takes_nothing_and_can_be_stopped(words, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty"))
    daemon = Daemon(tmp_path, command=[*SENTINEL, *words.format(port=free_port()).split()])
    daemon.launch()
    try:
        wait_for(lambda: daemon.get("/healthz") == f"{COMPILING}\n")
        with httpx.Client(base_url=daemon.url, trust_env=False, timeout=30) as client:
            assert "live.js" in client.get("/").text
            refused = [client.get(path) for path in ("/readyz", "/metrics", "/api/alerts", "/healthz?within=0")]
            refused += [client.post(path, content=bytes(1_500_000)) for path in ("/api/v1/write", "/v1/metrics")]
        assert {(each.status_code, each.headers["Retry-After"]) for each in refused} == {(503, "2")}
        assert all(COMPILING in each.text for each in refused)
        began = time.monotonic()
        assert daemon.stop() == 0
        assert time.monotonic() - began < 3
        assert "Traceback" not in daemon.log
    finally:
        daemon.__exit__()


def test_a_recovery_says_what_it_is_at(tmp_path):
    said = []

    class Watched(Store):
        def load(self, *arguments):
            said.append(current_activity())
            return super().load(*arguments)

        def replay(self, *arguments):
            said.append(current_activity())
            super().replay(*arguments)

    with closing(Watched(StateSettings(folder=str(tmp_path)))) as store:
        recover(store)
    assert [*said, current_activity()] == ["loading the checkpoint", "replaying the journal", "setting up"]


def test_the_guard_holds_during_the_start():
    listen = f"127.0.0.1:{free_port()}"
    with serving(HttpSettings(listen, Secret("x" * 20)), 0), httpx.Client(trust_env=False) as client:
        statuses = [client.get(f"http://{listen}{path}").status_code for path in ("/", "/api/alerts", "/healthz")]
        assert statuses == [401, 401, 200]
        assert client.get(f"http://{listen}/healthz", headers={"Host": "other.example"}).status_code == 403


def test_the_page_and_the_commands_follow_the_start():
    listen = f"127.0.0.1:{free_port()}"
    with serving(HttpSettings(listen), 0) as front, real_browser() as browser, watched_page(browser) as page:
        with busy_with("replaying the journal"):
            page.goto(f"http://{listen}/")
            expect(page.locator(".banner")).to_contain_text("Sentinel is starting: replaying the journal.")
            expect(page.locator(".status")).to_have_text("Starting")
            asked = run_sentinel("status", "--daemon", listen)
            assert (asked.returncode, asked.stderr) == (1, "sentinel: starting: replaying the journal\n")
        front.hand_over(SimpleNamespace(answer=EngineSource().client.application, largest_body=len))
        expect(page.locator(".status")).to_have_text("Live")
        expect(page.locator(".banner")).to_have_count(0)
