import pytest

from sentinel.common.secret import Secret
from tests.support.source import EngineSource

TOKEN = "töken-0123456789"
BEARER = {"Authorization": "Bearer plain-0123456789"}
ANYWHERE = "0.0.0.0:9464"  # nothing is bound here: the routes are called directly


def status(source, path="/api/alerts", host="127.0.0.1:9464", **options):
    return source.client.open(path, base_url=f"http://{host}", **options).status_code


@pytest.mark.parametrize("host", ["localhost:9464", "127.0.0.1:9464", "[::1]:9464", "LOCALHOST.", "ops.example.org"])
def test_loopback_needs_no_token(host):
    assert status(EngineSource(allowed_hosts=("*.example.org",)), host=host) == 200


@pytest.mark.parametrize("listen", ["127.0.0.1:9464", ANYWHERE])
@pytest.mark.parametrize("host", ["other.example:9464", "localhost.other.example", "127.0.0.1.other.example"])
def test_another_sites_name_for_this_address_gets_nothing(listen, host):
    source = EngineSource(listen=listen)
    assert {status(source, path, host) for path in ("/", "/metrics", "/readyz", "/api/alerts")} == {403}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
        {"Origin": "http://["},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_another_sites_page_can_neither_read_nor_change(headers):
    source = EngineSource()
    source.feed("web1", 1, cpu=1)
    forget = {"path": "/api/forget", "method": "POST", "json": {"entity": "web1"}}
    assert status(source, "/metrics", headers=headers) == status(source, **forget, headers=headers) == 403
    assert "web1" in source.engine.registry.entity_rows
    assert status(source, **forget, headers={"Origin": "http://127.0.0.1:9464", "Sec-Fetch-Site": "same-origin"}) == 200


@pytest.mark.parametrize("host", ["127.0.0.1:9464", "ops.example.org"])
@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Real-IP", "x-forwarded-proto", "Via"])
def test_what_a_proxy_forwards_needs_a_token(header, host):
    source, headers = EngineSource(), {header: ""}
    for path in ("/", "/api/alerts"):
        response = source.client.get(path, base_url=f"http://{host}", headers=headers)
        assert (response.status_code, "needs a token" in response.text) == (403, True)
    assert {status(source, path, headers=headers) for path in ("/metrics", "/healthz", "/readyz")} == {200}
    assert status(EngineSource(token=Secret("plain-0123456789")), host=host, headers=headers | BEARER) == 200


def test_a_link_from_another_site_opens_but_cannot_be_framed():
    response = EngineSource().client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert (response.status_code, response.headers["X-Frame-Options"]) == (200, "DENY")


@pytest.mark.parametrize("host", ["192.0.2.7:9464", "sentinel:9464", "sentinel.ops.svc.cluster.local"])
def test_beyond_loopback_only_metrics_and_health_are_open(host):
    for source, refusal in (
        (EngineSource(listen=ANYWHERE), 403),
        (EngineSource(listen=ANYWHERE, token=Secret("t")), 401),
    ):
        assert {status(source, path, host) for path in ("/metrics", "/healthz", "/readyz")} == {200}
        assert {status(source, path, host) for path in ("/", "/api/alerts", "/metrics/../api/alerts")} == {refusal}


@pytest.mark.parametrize("listen", ["127.0.0.1:9464", ANYWHERE])
def test_a_token_is_taken_as_a_bearer_or_as_a_password(listen):
    source = EngineSource(listen=listen, token=Secret("plain-0123456789"))
    assert status(source, headers=BEARER) == status(source, host="any.example", headers=BEARER) == 200
    assert status(source, headers=BEARER | {"Origin": "http://other.example"}) == 403
    for wrong in ("", "Bearer", "Bearer plain-012345678", "Bearer é", "Basic !", "Digest a=b"):
        assert status(source, headers={"Authorization": wrong}) == 401
    assert status(EngineSource(listen=listen, token=Secret(TOKEN)), auth=("anyone", TOKEN)) == 200
