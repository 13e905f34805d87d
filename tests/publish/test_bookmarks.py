import hashlib

import pytest

from sentinel.common.errors import UserError
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.publish.bookmarks import claim_bookmark


def claim(state, url, site="shop", log="access.log"):
    return claim_bookmark(state, BrokerSettings(broker=url), f"visitors/{site}", state / log)


def bookmark(*arguments, **options):
    with claim(*arguments, **options) as path:
        return path


@pytest.mark.parametrize("url", ["mqtt://localhost", "mqtt://LOCALHOST:1883/", "mqtt://[::1]", "mqtts://localhost"])
def test_a_bookmark_of_the_first_release_is_found_under_any_spelling(tmp_path, url):
    route = f"127.0.0.1:1883 visitors/shop {tmp_path / 'access.log'}"
    stored = tmp_path / "bookmarks" / f"{hashlib.sha256(route.encode()).hexdigest()[:16]}.json"
    stored.parent.mkdir()
    stored.write_text("[]")
    assert bookmark(tmp_path, url) == bookmark(tmp_path, "mqtt://127.0.0.1") == stored


def test_another_broker_site_or_log_has_its_own(tmp_path):
    others = [bookmark(tmp_path, "mqtt://localhost", **change) for change in ({}, {"site": "blog"}, {"log": "b.log"})]
    assert len({*others, bookmark(tmp_path, "mqtt://localhost:1884"), bookmark(tmp_path, "mqtt://127.0.0.2")}) == 5


def test_a_second_publisher_on_one_bookmark_is_refused(tmp_path):
    with claim(tmp_path, "mqtt://localhost"), pytest.raises(UserError, match="another publisher"):
        bookmark(tmp_path, "mqtt://127.0.0.1")
