"""One request, as many programs log it."""

# ruff: noqa: E501 (a line of a log is easier to check in one piece)

import json
import random
import time
from datetime import UTC

import pytest

from sentinel.common.requests import Mark
from sentinel.ingest.access_logs.decoder import AccessDecoder
from sentinel.ingest.access_logs.follow import Follower
from sentinel.ingest.access_logs.history import LogHistory
from sentinel.ingest.access_logs.parser import MAX_LINE_BYTES, AccessParser
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.mqtt.message import Message
from sentinel.publish.courier import _parts
from sentinel.visitors.settings import VisitorSettings
from tests.ingest.access_logs.test_parser import WHEN, one, parse, rows
from tests.support.traffic import NOW

IP, URL, FROM = "203.0.113.9", "https://shop.example:443/a/b.css?n=2", "https://shop.example/"
PATH, ISO, LOCAL = "/a/b.css?n=2", "2026-09-21T14:13:20Z", "21/Sep/2026:16:13:20 +0200"
AGENT = "Mozilla/5.0 (compatible; Googlebot/2.1)"
REQUEST = f'"POST {PATH} HTTP/1.1"'
COMMON = f"{IP} - - [{LOCAL}] {REQUEST} 404 512"
COMBINED = f'{COMMON} "{FROM}" "{AGENT}"'
HAPROXY = f"{IP}:4100 [21/Sep/2026:14:13:20.000] fe~ be/s1 0/0/1/3/4 404 512 - - ---- 1/1/0/0/0 0/0"
HEROKU = f'at=info method=POST path="{PATH}" host=a.example request_id=1 fwd="6.6.6.6, {IP}" dyno=web.1 connect=1ms service=2ms status=404 bytes=512 protocol=https'
ENVOY = f'[{ISO}] {REQUEST} 404 - 0 512 3 2 "{IP}" "{AGENT}" "id" "shop.example" "10.0.0.2:80"'
CLOUDFRONT = f"2026-09-21 14:13:20 AMS1 512 {IP} POST d1.example /a/b.css 404 {FROM} {AGENT.replace(' ', '%20')} n=2 - Error".replace(
    " ", "\t"
)
IIS = f"2026-09-21 14:13:20 10.0.0.2 POST /a/b.css n=2 443 - {IP} {AGENT.replace(' ', '+')} {FROM} 404 0 2 15"
TRAEFIK = {
    "ClientAddr": f"{IP}:4100",
    "ClientHost": IP,
    "ClientUsername": "-",
    "DownstreamContentSize": 512,
    "DownstreamStatus": 404,
    "OriginStatus": 0,
    "RequestMethod": "POST",
    "RequestPath": PATH,
    "RequestContentSize": 3,
    "StartUTC": ISO,
    "time": "2026-09-21T14:13:29Z",
}

CADDY = {
    "request": {"remote_ip": IP, "method": "POST", "uri": PATH, "headers": {"User-Agent": [AGENT], "Referer": [FROM]}},
    "size": 512,
    "status": 404,
}
APP_SERVICE = {
    "CsMethod": "POST", "CsUriStem": "/a/b.css", "SPort": "443", "CIp": IP, "UserAgent": AGENT.replace(" ", "+"),
    "ScStatus": 404, "ScSubStatus": "0", "ScBytes": 512, "CsBytes": 3, "TimeTaken": 17, "CsUsername": "-",
    "CsUriQuery": "n=2&X-ARR-LOG-ID=aa4d", "Referer": FROM,
}  # fmt: skip
QUOTED = COMBINED.replace('"', '""')
EXPORTS = {
    "spreadsheet": f'Time,IP address,Method,URL,Status code,Size (bytes),Referrer,User agent,Note\n9/21/2026 14:13:20,{IP},POST,{PATH},404,512,{FROM},{AGENT},"a ""b"", c"',
    "semicolons": f'\ufeffsep=;\r\nDate;Client;Time;Request;Status;Bytes;Referer;UA\r\n21.09.2026;{IP};14:13:20;POST {PATH} HTTP/1.1;404;512;{FROM};"{AGENT}"',
    "tabs": f"time_iso8601\tremote_addr\trequest\tstatus\tbody_bytes_sent\thttp_referer\thttp_user_agent\ta\tb\n{ISO}\t{IP}\t{REQUEST}\t404\t512\t{FROM}\t{AGENT}\t\t",
    "days, and spaces": f'time, ip, request, status, bytes, referer, agent\n{25569 + WHEN / 86400}, {IP}, {REQUEST}, 404, 512, {FROM}, "{AGENT}"',
    "pandas": f",ip,datetime,method,path,status,size,referer,user_agent\n0,{IP},2026-09-21 16:13:20+02:00,POST,{PATH},404.0,512.0,{FROM},{AGENT}",
    "kibana": f'"@timestamp",clientip,verb,request,response,bytes,referrer,"agent.keyword"\n"Sep 21, 2026 @ 14:13:20.000",{IP},POST,"{PATH}",404,512,"{FROM}","{AGENT}"',
    "log analytics": f'TimeGenerated [UTC],{",".join(APP_SERVICE)}\n"9/21/2026, 2:13:20.000 PM",{",".join(map(str, APP_SERVICE.values()))}',
    "splunk": f'"_time",host,clientip,method,uri,status,bytes,referer,useragent,"_raw"\n"2026-09-21T16:13:20.000+0200",web,"{IP}",POST,"{PATH}",404,512,"{FROM}","{AGENT}","{QUOTED}"',
    "cloud storage": f'"time_micros","c_ip","c_ip_type","cs_method","cs_uri","sc_status","cs_bytes","sc_bytes","time_taken_micros","cs_referer","cs_user_agent"\n"{WHEN}000000","{IP}","1","POST","{PATH}","404","3","512","9000","{FROM}","{AGENT}"',
    "cloudwatch": f'@timestamp,@message\n2026-09-21 14:13:29.000,"{QUOTED}"',
}

# With the fields that the format lacks: the referrer, the agent, the size, the method.
LINES = {
    "vhost_combined": (f"shop.example:443 {COMBINED}", ""),
    "vhost_common": (f"shop.example {COMMON}", "ra"),
    "forwarded for in front": (f"6.6.6.6, {COMBINED}", ""),
    "ingress-nginx": (f"{COMBINED} 450 0.003 [shop-web-80] [] 10.0.0.2:80 512 0.002 404 8f3a", ""),
    "traefik": (f'{COMBINED} 7 "web@docker" "http://10.0.0.2:80" 3ms', ""),
    "varnish": (COMBINED.replace(PATH, URL), ""),
    "alb": (
        f'h2 {ISO} app/lb/1 {IP}:4100 10.0.0.2:80 0.001 -1 0.000 404 - 90 512 "POST {URL} HTTP/2.0" "{AGENT}" - -',
        "r",
    ),
    "elb": (f'{ISO} lb {IP}:4100 10.0.0.2:80 0.001 0.1 0.000 404 404 90 512 "POST {URL} HTTP/1.1" "{AGENT}" - -', "r"),
    "s3": (
        f'79a5 shop [{LOCAL}] {IP} - 3E57 REST.POST.OBJECT a/b.css {REQUEST} 404 NoSuchKey 512 - 7 - "{FROM}" "{AGENT}" -',
        "",
    ),
    "cloudfront": (CLOUDFRONT, ""),
    "iis": (IIS, "s"),
    "w3c": (
        f"#Version: 1.0\n#Fields: c-ip date time sc-status sc-bytes cs-method cs-uri\n{IP} 2026-09-21 14:13:20 404 512 POST {PATH}",
        "ra",
    ),
    "w3c quoted": (
        f'#Fields: date time c-ip cs-method cs-uri sc-status bytes cs(User-Agent) cs(Referer)\n2026-09-21 14:13:20 {IP} POST {PATH} 404 512 "{AGENT}" "{FROM}"',
        "",
    ),
    "w3c with tabs": (
        f'#Fields: date time cs-ip cs-method cs-uri sc-status sc-bytes cs(User-Agent) cs(Referer)\n2026-09-21\t14:13:20\t{IP}\tPOST\t{PATH}\t404\t512\t{AGENT}\t"{FROM}"',
        "",
    ),
    "haproxy": (f"{HAPROXY} {REQUEST}", "ra"),
    "haproxy in syslog": (f"Sep  1 14:13:20 lb haproxy[77]: {HAPROXY} {{shop.example|a b}} {{}} {REQUEST}", "ra"),
    "proxy manager": (
        f'[{LOCAL}] - 502, 404 404 - POST https shop.example "{PATH}" [Client {IP}] [Length 512] [Gzip -] [Sent-to app] "{AGENT}" "{FROM}"',
        "",
    ),
    "proxy manager's default host": (
        f'[{LOCAL}] 404 - POST https shop.example "{PATH}" [Client {IP}] [Length 512] [Gzip 1.2] "{AGENT}" "{FROM}"',
        "",
    ),
    "envoy": (ENVOY, "r"),
    "istio": (
        f'[{ISO}] {REQUEST} 404 - via_upstream - "-" 0 512 3 2 "-" "{AGENT}" "id" "shop" "10.0.0.2:80" inbound|80|| 127.0.0.6:1 10.0.0.2:80 {IP}:4100 - default',
        "r",
    ),
    "squid": (f"{WHEN}.000    180 {IP} TCP_MISS/404 512 POST {URL} - HIER_DIRECT/10.0.0.2 text/css", "ra"),
    "bunny": (f"MISS|404|{WHEN}000|512|390|{IP}|{FROM}|{URL}|DE|{AGENT}|322b|DE", "m"),
    "heroku": (f"2026-09-21T14:13:20.000000+00:00 heroku[router]: {HEROKU}", "ra"),
    "heroku's drain": (f"<158>1 {ISO} host heroku router - {HEROKU}", "ra"),
    "host before the request": (COMBINED.replace("] ", "] shop.example "), ""),
    "quoted status": (COMBINED.replace("404", '"404"'), ""),
    "cloud foundry": (
        f'shop.example - [{ISO}] {REQUEST} 404 0 512 "{FROM}" "{AGENT}" "10.0.0.1:4" "10.0.0.2:80" x_forwarded_for:"{IP}"',
        "",
    ),
    "gin": (f'[GIN] 2026/09/21 - 14:13:20 | 404 |     367.6µs |    {IP} | POST     "{PATH}"', "ras"),
    "uwsgi": (
        f"[pid: 12|app: 0|req: 1/1] {IP} () {{34 vars in 600 bytes}} [Mon Sep 21 14:13:20 2026] POST {PATH} => generated 512 bytes in 3 msecs (HTTP/1.1 404) 2 headers in 80 bytes",
        "ra",
    ),
    "logfmt": (
        f'ts={ISO} remote_addr={IP} method=POST uri={PATH} status=404 bytes=512 referer={FROM} user_agent="{AGENT}"',
        "",
    ),
    "ltsv": (
        f"time:[{LOCAL}]\thost:{IP}\treq:POST {PATH} HTTP/1.1\tstatus:404\tsize:512\treferer:{FROM}\tua:{AGENT}",
        "",
    ),
    "shipped": (json.dumps({"@timestamp": ISO, "host": {"name": "web"}, "message": COMBINED}), ""),
    "caddy's console": (
        f"2026/09/21 14:13:20.000\t\x1b[31mERROR\x1b[0m\thttp.log.access.log0\thandled request\t{json.dumps(CADDY)}",
        "",
    ),
    "caddy's older console": (f"{WHEN:.9e}\tinfo\thttp.log.access\thandled request\t{json.dumps(CADDY)}", ""),
    "app service": (
        f"2026-09-21 14:13:20 SHOP POST /a/b.css n=2&X-ARR-LOG-ID=2ec4 443 - {IP} {AGENT.replace(' ', '+')} - {FROM} shop.example 404 0 0 512 3 46",
        "",
    ),
    "uvicorn": (f"{ISO} INFO:     {IP}:4100 - {REQUEST} 404 Not Found", "ras"),
    "flask": (f'{IP} - - [21/Sep/2026 14:13:20] "\x1b[33mPOST {PATH} HTTP/1.1\x1b[0m" 404 -', "ras"),
    "lighttpd": (COMBINED.replace(" - - ", " shop.example - "), ""),
    "openlitespeed": (f'["shop"] {COMBINED}', ""),
    "morgan": (f"::ffff:{IP} - - [Mon, 21 Sep 2026 14:13:20 GMT] {REQUEST} 404 512", "ra"),
    "haproxy's clf": (
        f'{COMMON} "" "" 4100 778 "fe" "be" "s1" 0 0 1 3 4 ---- 1 1 0 0 0 0 0 "" ""'.replace(
            '"" ""', f'"{FROM}" "{AGENT}"', 1
        ),
        "",
    ),
    "lograge": (
        f"I, [2026-09-21T14:13:20.000000 #7]  INFO -- : [8f3a] method=POST path={PATH} format=html status=404 duration=1.2 ip={IP}",
        "ras",
    ),
    "journalctl": (f"2026-09-21T16:13:29+0200 web caddy[7]: {json.dumps(CADDY | {'ts': WHEN})}", ""),
    "cloudfront in real time": (
        f"{WHEN}.000 {IP} 0.001 404 512 POST https d1.example {PATH} 3 AMS1 id shop.example 0.002 HTTP/2.0 IPv4 {AGENT.replace(' ', '%20')} {FROM} - n=2".replace(
            " ", "\t"
        ),
        "",
    ),
    "loki": (json.dumps({"labels": {"job": "lb"}, "line": f"{HAPROXY} {REQUEST}", "timestamp": ISO}), "ra"),
    "filebeat with json": (
        json.dumps({"@timestamp": ISO, "message": json.dumps(TRAEFIK), "agent": {"type": "filebeat"}}),
        "ra",
    ),
    "syslog": (f"<190>Sep 21 16:13:20 web nginx: {COMBINED}", ""),
    "syslog with exact times": (f"2026-09-21T16:13:29.1+02:00 web nginx[7]: {COMBINED}", ""),
    "syslog 5424": (f"<190>1 {ISO} web nginx - - - {COMBINED}", ""),
    "syslog 5424 with data": (f'<190>1 {ISO} web nginx 7 - [a b="c"][d e="f"] {COMBINED}', ""),
    "cri": (f"2026-09-21T14:13:29.123456789Z stdout F {ENVOY}", "r"),
    "cri with json": (f"{ISO} stdout F {json.dumps(TRAEFIK)}", "ra"),
    "compose": (f"web-1    | {ISO} {COMBINED}", ""),
    "docker": (json.dumps({"log": COMBINED + "\n", "stream": "stdout", "time": ISO}, separators=(",", ":")), ""),
    "docker with json": (json.dumps({"log": json.dumps(TRAEFIK) + "\n", "stream": "stdout", "time": ISO}), "ra"),
    "journal": (json.dumps({"_PID": "7", "__CURSOR": "s=1", "MESSAGE": COMBINED}), ""),
}
DOCUMENTS = {
    "app service": ({"time": ISO, "category": "AppServiceHTTPLogs", "properties": APP_SERVICE}, ""),
    "app service with text": (
        {"time": ISO, "category": "AppServiceHTTPLogs", "properties": json.dumps(APP_SERVICE)},
        "",
    ),
    "pino": (
        {
            "level": 30,
            "time": WHEN * 1000,
            "req": {
                "id": 1,
                "method": "POST",
                "url": PATH,
                "query": {},
                "headers": {"user-agent": AGENT, "referer": FROM},
                "remoteAddress": IP,
            },
            "res": {"statusCode": 404, "headers": {"content-length": "512"}},
            "responseTime": 3,
        },
        "",
    ),
    "opentelemetry": (
        {
            "timestamp": ISO,
            "attributes": {
                "client.address": IP,
                "server.address": "shop.example",
                "http.request.method": "POST",
                "url.path": "/a/b.css",
                "url.query": "n=2",
                "http.response.status_code": 404,
                "http.response.body.size": 512,
                "user_agent.original": AGENT,
            },
        },
        "r",
    ),
    "datadog": (
        {
            "date": ISO,
            "status": "warn",
            "network": {"client": {"ip": IP}, "bytes_written": 512},
            "http": {"method": "POST", "url": PATH, "status_code": 404, "useragent": AGENT, "referer": FROM},
        },
        "",
    ),
    "serilog": (
        {
            "@t": ISO,
            "@mt": "HTTP",
            "RequestMethod": "POST",
            "RequestPath": PATH,
            "StatusCode": 404,
            "Elapsed": 1.2,
            "ClientIp": IP,
        },
        "ras",
    ),
    "logback": (
        {
            "@timestamp": ISO,
            "method": "POST",
            "status_code": 404,
            "requested_url": f"POST {PATH} HTTP/1.1",
            "requested_uri": "/a/b.css",
            "remote_host": IP,
            "content_length": 512,
            "elapsed_time": 3,
        },
        "ra",
    ),
    "netlify": (
        {
            "timestamp": ISO,
            "client_ip": IP,
            "method": "POST",
            "url": URL,
            "status_code": 404,
            "request_size": 3,
            "response_size": 512,
            "referrer": FROM,
            "user_agent": AGENT,
        },
        "",
    ),
    "a duration named time": (
        {"time": 0.003, "timestamp": ISO, "ip": IP, "method": "POST", "uri": PATH, "status": 404, "bytes": 512},
        "ra",
    ),
    "fluentd": (
        {"host": IP, "user": None, "method": "POST", "path": PATH, "code": 404, "size": 512, "time": ISO},
        "ra",
    ),
    "api gateway": (
        {
            "ip": IP,
            "user": "-",
            "requestTime": LOCAL,
            "httpMethod": "POST",
            "resourcePath": PATH,
            "status": "404",
            "responseLength": "512",
        },
        "ra",
    ),
    "vercel": (
        {
            "timestamp": WHEN * 1000,
            "path": "/[slug]",
            "proxy": {
                "method": "POST",
                "path": PATH,
                "userAgent": [AGENT],
                "referer": FROM,
                "statusCode": 404,
                "clientIp": IP,
                "responseByteSize": 512,
            },
        },
        "",
    ),
    "firewall": (
        {
            "timestamp": WHEN * 1000,
            "responseCodeSent": 404,
            "httpRequest": {
                "clientIp": IP,
                "headers": [{"name": "User-Agent", "value": AGENT}, {"name": "Referer", "value": FROM}],
                "uri": PATH,
                "httpMethod": "POST",
            },
        },
        "s",
    ),
    "traefik": (TRAEFIK | {"request_User-Agent": AGENT, "request_Referer": FROM}, ""),
    "cloudflare": (
        {
            "ClientIP": IP,
            "ClientRequestMethod": "POST",
            "ClientRequestURI": PATH,
            "ClientRequestBytes": 3,
            "OriginResponseStatus": 0,
            "EdgeResponseStatus": 404,
            "EdgeResponseBytes": 512,
            "EdgeStartTimestamp": WHEN * 10**9,
            "ClientRequestUserAgent": AGENT,
            "ClientRequestReferer": FROM,
            "SecurityActions": [],
        },
        "",
    ),
    "google cloud": (
        {
            "httpRequest": {
                "requestMethod": "POST",
                "requestUrl": URL,
                "requestSize": "3",
                "status": 404,
                "responseSize": "512",
                "userAgent": AGENT,
                "remoteIp": IP,
                "serverIp": "10.0.0.2",
                "referer": FROM,
            },
            "jsonPayload": {"statusDetails": "x"},
            "timestamp": ISO,
            "receiveTimestamp": "2026-09-21T14:14:00Z",
        },
        "",
    ),
    "azure gateway": (
        {
            "timeStamp": ISO,
            "category": "x",
            "properties": {
                "clientIP": IP,
                "httpMethod": "POST",
                "originalRequestUriWithArgs": PATH,
                "requestUri": "/a/b.css",
                "userAgent": AGENT,
                "httpStatus": 404,
                "serverStatus": "200",
                "receivedBytes": 3,
                "sentBytes": 512,
            },
        },
        "r",
    ),
    "front door": (
        {
            "time": ISO,
            "properties": {
                "httpMethod": "POST",
                "requestUri": URL,
                "responseBytes": "512",
                "userAgent": AGENT,
                "clientIp": IP,
                "socketIp": "10.0.0.9",
                "httpStatusCode": "404",
                "referer": FROM,
            },
        },
        "",
    ),
    "fastly": (
        {
            "timestamp": "2026-09-21T14:13:20+0000",
            "client_ip": IP,
            "url": PATH,
            "request_method": "POST",
            "request_referer": FROM,
            "request_user_agent": AGENT,
            "response_state": "MISS",
            "response_status": 404,
            "response_body_size": 512,
        },
        "",
    ),
    "akamai": (
        {
            "reqTimeSec": f"{WHEN}.000",
            "cliIP": IP,
            "reqMethod": "POST",
            "reqPath": PATH,
            "statusCode": "404",
            "bytes": "512",
            "UA": AGENT.replace(" ", "%20"),
            "referer": FROM,
        },
        "",
    ),
    "cloudfront": (
        {
            "date": "2026-09-21",
            "time": "14:13:20",
            "c-ip": IP,
            "cs-method": "POST",
            "cs-uri-stem": PATH,
            "sc-status": "404",
            "sc-bytes": "512",
            "cs(User-Agent)": AGENT,
            "cs(Referer)": FROM,
        },
        "",
    ),
    "envoy": (
        {
            "start_time": ISO,
            "method": "POST",
            "path": PATH,
            "response_code": 404,
            "bytes_sent": 512,
            "user_agent": AGENT,
            "downstream_remote_address": f"{IP}:4100",
        },
        "r",
    ),
    "elastic": (
        {
            "@timestamp": ISO,
            "source": {"ip": IP},
            "destination": {"ip": "10.0.0.2"},
            "url": {"original": PATH},
            "user_agent": {"original": AGENT},
            "http": {
                "request": {"method": "POST", "referrer": FROM, "bytes": 3},
                "response": {"status_code": 404, "body": {"bytes": 512}},
            },
        },
        "",
    ),
    "unheard of": (
        {
            "edgeTimestamp": ISO,
            "viewerIp": IP,
            "edgeRequestMethod": "POST",
            "edgePath": PATH,
            "cacheStatus": "MISS",
            "edgeStatus": 404,
            "edgeBytesOut": 512,
        },
        "ra",
    ),
}
EVERY = LINES | {f"{name} in JSON": (json.dumps(document), lacks) for name, (document, lacks) in DOCUMENTS.items()}


def the_request(lacks):
    row = one(COMBINED)
    row["marks"] &= ~(Mark.REFERRED * ("r" in lacks) | Mark.POST * ("m" in lacks) | Mark.SEARCH_ENGINE * ("a" in lacks))
    return row | ({"crawler": "", "agent": 0} if "a" in lacks else {}) | ({"bytes": 0} if "s" in lacks else {})


@pytest.mark.parametrize("name", EVERY)
def test_every_known_format_gives_the_same_request(name):
    line, lacks = EVERY[name]
    requests, unreadable = parse(line, line, live=False)
    assert (rows(requests), unreadable) == ([the_request(lacks)] * 2, [])


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_that_was_saved_as_csv(tmp_path, name, encoding):
    text = EXPORTS[name].removeprefix("\ufeff" * (encoding == "utf-16"))
    (tmp_path / "log").write_text(f"{text}\n{text.splitlines()[-1]}\n", encoding)
    history = LogHistory(AccessParser(VisitorSettings(), live=False), "site", NOW)
    assert [rows(batch) for batch in history.read([tmp_path / "log"])] == [[the_request("")] * 2]
    assert history.notes + history.errors == []


def test_a_line_may_hold_several_records():
    line = json.dumps({"records": [{"time": ISO, "properties": APP_SERVICE}] * 2})
    assert rows(parse(line, line).requests) == [the_request("")] * 4


def test_any_date_of_a_log_may_show_whether_the_day_comes_first():
    lines = [f"{day}/2026 14:13,{IP},/" for day in ("9/1", "9/21", "10/1")]
    times = parse("time,ip,url", *lines).requests.columns["time"]
    assert ((times - WHEN + 20) / 86400).tolist() == [-20, 0, 10]


def test_a_followed_csv_file_is_read_by_its_header_after_any_restart(tmp_path):
    path, line, count = tmp_path / "log", f"{ISO},{IP},/,404\r\n".encode(), 0
    for more in (b"\xef\xbb\xbftime,ip,url,status\r\n" + line * 20, line * 20):
        with path.open("ab") as file:
            file.write(more)
        with Follower(path, tmp_path / "bookmark") as follower:
            for _, part in _parts(follower.read(), 250, follower.header):
                count += len(AccessParser(VisitorSettings()).parse("a", part, NOW).requests)
            follower.commit()
    assert count == 40


@pytest.mark.parametrize("told", [{"referer": None}, {"referrer": '"-"'}, {"headers": {"user-agent": "Firefox"}}])
def test_a_missing_referrer_is_seen_however_it_is_written(told):
    line = json.dumps({"ip": IP, "path": "/", "ts": WHEN} | told)
    assert [row["marks"] for row in rows(parse(line, line).requests)] == [Mark.UNREFERRED] * 2


def test_formats_may_be_mixed():
    lines = [one for one in EVERY.values() if not one[0].startswith("#")] * 3
    random.Random(0).shuffle(lines)
    assert rows(parse(*(line for line, _ in lines)).requests) == [the_request(lacks) for _, lacks in lines]


OWN = f"{LOCAL}|{IP}|404|512|{AGENT}|{FROM}|POST {PATH} HTTP/1.1"


@pytest.mark.parametrize(
    ("log_format", "line"),
    [
        ("$time_local|$remote_addr|$status|$bytes_sent|$http_user_agent|$http_referer|$request", OWN),
        ("%{%d/%b/%Y:%T %z}t|%a|%>s|%O|%{User-agent}i|%{Referer}i|%r", OWN),
        (
            "log_format own '$time_local|$remote_addr|$status|'\n  '${bytes_sent}|$http_user_agent|$http_referer|$request';",
            OWN,
        ),
        (
            r'LogFormat "%t %D %h \"%m %U%q %H\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\"" own',
            f'[{LOCAL}] 7 {IP} {REQUEST} 404 512 "{FROM}" "{AGENT}"',
        ),
        ('%h %^[%d:%t %^] "%r" %s %b "%R" "%u"', COMBINED),
        ("COMBINED", COMBINED),
        (
            "$time_local $http_x_forwarded_for $request_method $scheme://$host$request_uri $http_user_agent s=$status $bytes_sent $http_referer",
            f"{LOCAL} 6.6.6.6, {IP} POST https://shop.example{PATH} {AGENT} s=404 512 {FROM}",
        ),
        (
            r"%{%F %T}t.%{msec_frac}t\t%h\t%m\t%U\t%q\t%s\t%B\t%{Referer}i\t%{User-Agent}i\t100%%",
            f"2026-09-21 14:13:20.000\t{IP}\tPOST\t/a/b.css\t?n=2\t404\t512\t{FROM}\t{AGENT}\t100%",
        ),
        (
            '{"a":"$remote_addr","b":$msec,"c":"$request","d":"$status","e":$bytes_sent,"f":"$http_referer","g":"$http_user_agent"}',
            f'{{"a":"{IP}","b":{WHEN},"c":{REQUEST},"d":"404","e":512,"f":"{FROM}","g":"{AGENT}"}}',
        ),
        (
            "$remote_addr:$remote_port $msec $request_method $request_uri $status $bytes_sent $http_referer $http_user_agent",
            f"web-1 | ::ffff:{IP}:4100 {WHEN} POST {PATH} 404 512 {FROM} {AGENT}",
        ),
    ],
)
def test_the_user_s_own_format(log_format, line):
    assert one(line, log_format=log_format, live=False) == the_request("")


@pytest.mark.parametrize(
    ("log_format", "message"), [("$time_local $request", "no client"), ("%h %t", "no path"), ("main", "no client")]
)
def test_a_format_that_cannot_serve_is_refused(log_format, message):
    with pytest.raises(ValueError, match=message):
        VisitorSettings(log_format=log_format)


def test_a_header_holds_for_its_site_until_the_next_one():
    parser, line = AccessParser(VisitorSettings()), f"2026-09-21 14:13:20 {IP} / 404 200\n".encode()
    header = b"#Fields: date time c-ip cs-uri-stem %b\n"
    block = header % b"sc-status sc-bytes" + line + header % b"sc-bytes sc-status" + line
    assert parser.parse("a", block, NOW).requests.columns["status"].tolist() == [404, 200]
    assert parser.parse("a", line, NOW).requests.columns["status"].tolist() == [200]
    assert parser.parse("b", line, NOW).unreadable == [0]


def test_a_followed_log_is_read_by_its_header_after_any_restart(tmp_path):
    path, line = tmp_path / "log", f"2026-09-21 14:13:20 {IP} / 404 200\r\n".encode()
    header = b"#Fields: date time c-ip cs-uri-stem %b\r\n"
    statuses = []
    for more in (header % b"sc-status sc-bytes" + line, line * 9 + header % b"sc-bytes sc-status" + line * 9, line):
        with path.open("ab") as file:
            file.write(more)
        with Follower(path, tmp_path / "bookmark") as follower:
            for _, part in _parts(follower.read(), 250, follower.header):
                statuses += AccessParser(VisitorSettings()).parse("a", part, NOW).requests.columns["status"].tolist()
            follower.commit()
    assert statuses == [404] * 10 + [200] * 10


@pytest.mark.parametrize(("status", "warnings"), [({}, 1), ({"status": 200}, 0)])
def test_the_daemon_says_once_that_a_log_has_no_status(caplog, status, warnings):
    decoder = AccessDecoder(VisitorSettings(), UTC, Rejections(), 1 << 20)
    for _ in range(3):
        assert decoder.decode([Message("visitors/a", json.dumps({"ip": IP, "uri": "/"} | status).encode())], NOW)
    assert caplog.text.count("no status was found") == warnings


def test_an_event_s_start_time_stays_one_of_its_numbers():
    assert one('{"visitor": "ann", "start_time": 5}')["numbers"] == {"start_time": 5}


def test_google_cloud_leaves_out_a_missing_referrer():
    document = json.loads(EVERY["google cloud in JSON"][0])
    del document["httpRequest"]["referer"]
    lines = [json.dumps(document), EVERY["google cloud in JSON"][0]] * 2
    assert [bool(row["marks"] & Mark.UNREFERRED) for row in rows(parse(*lines).requests)] == [True, False] * 2


@pytest.mark.parametrize(
    ("line", "log_format", "remark"),
    [
        (COMBINED.replace("404 512", "- -"), None, "no status was found"),
        (json.dumps({"ip": IP, "path": "/", "ts": WHEN}), None, "no status was found"),
        (json.dumps({"ip": IP, "path": "/", "status": 200}), None, "no time was found"),
        (HEROKU, None, "no time was found"),
        (f"{IP} / 200", "$remote_addr $uri $status", "no time was found"),
        (
            json.dumps({"ClientIP": IP, "ClientRequestMethod": "GET", "EdgeResponseStatus": 200}),
            None,
            "not an access log",
        ),
        (f"time,ip,url,status\n9/1/2026 14:13,{IP},/,200", None, "whether the day or the month comes first"),
        (f"ip,url,status\n{IP},/,200", None, "no time was found"),
        (f"time,ip,url\n{ISO},{IP},/", None, "no status was found"),
        (json.dumps({"records": [{"time": ISO, "properties": APP_SERVICE}] * 2}, indent=1), None, ".records[]"),
        (OWN, None, "give --log-format"),
        (OWN, "$remote_addr [$msec] $uri", "does not fit the log format"),
        (COMBINED, "$remote_addr [$msec] $uri", "1 lines do not fit the log format"),
        (json.dumps({"visitor": "ann", "time": WHEN, "posts": 3}), None, None),
    ],
)
def test_what_a_log_lacks_is_told(tmp_path, line, log_format, remark):
    (tmp_path / "log").write_text(line)
    history = LogHistory(AccessParser(VisitorSettings(log_format=log_format), live=False), "site", NOW)
    list(history.read([tmp_path / "log"]))
    assert [remark in one for one in history.notes + history.errors] == ([True] if remark else [])


def test_a_damaged_line_of_any_format_costs_no_other():
    dice, seeds = random.Random(1), [line.encode() for line, _ in EVERY.values() if not line.startswith("#")]
    lines = []
    for _ in range(3000):
        line = bytearray(dice.choice(seeds))
        at = dice.randrange(1, len(line))
        line[at : at + dice.choice((0, 1, 9, 999))] = dice.choice(
            [b'"', b"\\", b"[", b" ", b"\t", b"|", b"\xff", b", ", b" : ", b""]
        )
        lines.append(bytes(line))
    requests, unreadable = parse(*lines, proxies=("10.0.0.0/8",))
    assert len(requests) + len(unreadable) == len(lines) and len(unreadable) > 500
    alone = [row for line in lines[:300] for row in rows(parse(line, proxies=("10.0.0.0/8",)).requests)]
    assert rows(requests)[: len(alone)] == alone


@pytest.mark.parametrize(
    "piece",
    [
        "a - b [",
        "a ",
        '1 - [12345678] "',
        "at= method=",
        " ",
        "a|",
        "a, ",
        '{"log":"',
        '{"log":"a - b [1] \\"',
        'a="',
        "[pid: ",
    ],
)
def test_a_long_line_that_nearly_fits_is_refused_quickly(piece):
    parse(COMBINED)
    began = time.process_time()
    assert parse("x" * (piece == " ") + piece * (MAX_LINE_BYTES // len(piece) - 2) + "x").unreadable == [0]
    assert time.process_time() - began < 0.25


@pytest.mark.parametrize(
    ("written", "size"),
    [
        *((written, 1149) for written in ("1.149", "1,149", "1 149", "1149.0", "1149,0", "1.149,00", "1,149.00")),
        *((written, 123_456) for written in ("123.456", "1,23,456")),
        ("2.000.000", 2_000_000),
    ],
)
def test_a_size_may_be_written_as_any_spreadsheet_does(written, size):
    requests = parse("time;ip;url;bytes", f"{ISO};{IP};/;{written}").requests
    assert requests.columns["bytes"].tolist() == [size]


@pytest.mark.parametrize(
    "sizes",
    [
        {"512.000": 512},
        {"512.000": 512, "87.000": 87, "0": 0, "-": 0},
        {"512.000": 512, "1,149.000": 1149},
        {"512.500": 512, "87": 87, "20480.000": 20_480},
        {"512,000": 512, "0,000": 0},
        {"512,000": 512, "1.149,000": 1149},
        {"512.000": 512, "20480": 20_480},
        {"512,000": 512_000},
        {"512.000": 512_000, "1.149": 1149},
        {"512.000": 512_000, "87": 87},
        {"512.000": 512_000, "2.000.000": 2_000_000},
    ],
)
def test_three_digits_after_a_mark_go_by_the_logs_other_sizes(sizes):
    lines = [f"{ISO};{IP};/;{written}" for written in sizes]
    parser = AccessParser(VisitorSettings())
    whole = parser.parse("shop", "\n".join(["time;ip;url;bytes", *lines]).encode(), NOW).requests
    later = parser.parse("shop", lines[0].encode(), NOW).requests
    assert whole.columns["bytes"].tolist() == list(sizes.values()) and later.columns[0] == whole.columns[0]


@pytest.mark.parametrize("written", ["512.000", "512.0"])
@pytest.mark.parametrize("line", [COMMON, COMBINED, ENVOY, CLOUDFRONT])
def test_a_fraction_of_a_size_costs_a_line_none_of_its_fields(line, written):
    plain, marked = parse(line, line.replace("512", written)).requests.columns.tolist()
    assert marked == plain
