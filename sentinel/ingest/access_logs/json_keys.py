"""What the keys of a JSON log and the columns of a CSV file are called by the programs that write them."""

import re
from collections.abc import Mapping

from sentinel.common.networks import packed_address
from sentinel.ingest.formats.numbers import to_number

# In lower case and without punctuation, the likeliest first. A nested key matches by its path, or by its last steps.
_NAMES = {
    "visitor": "visitor visitorid",
    "user": "userid user username uid clientid sessionid session",
    "address": """remoteaddr remoteip clientip clienthost clientaddr remoteaddress cip cliip clientaddress
        downstreamremoteaddress sourceip srcip ip ipaddress addr client remote remotehost""",
    "time": """msec edgestarttimestamp reqtimesec startutc time timestamp ts timeiso8601 timelocal t datetime
        timestampms timegenerated timemicros date""",
    "start": "starttime startedat",
    "day": "date",
    "method": "requestmethod clientrequestmethod httpmethod csmethod reqmethod method verb",
    "target": """clientrequesturi originalrequesturiwithargs requesturi request requestline uri url path requestpath
        urlpath urloriginal req requesturl clientrequestpath csuristem csuri uripath reqpath pathandquery httprequest
        httptarget requestedurl""",
    "query": "csuriquery urlquery uriquery querystring requestquery args query",
    "status": """edgeresponsestatus downstreamstatus responsestatuscode status statuscode responsestatus responsecode
        httpstatus httpstatuscode scstatus elbstatuscode code""",
    "size": """bodybytessent edgeresponsebodybytes edgeresponsebytes downstreamcontentsize responsebodybytes
        responsebodysize responsesize responsebytes bytessent sentbytes scbytes bytes size bodybytes
        byteswritten""",
    "referrer": "httpreferer httpreferrer referer referrer ref clientrequestreferer requestreferer csreferer",
    "agent": "httpuseragent useragent agent ua useragentoriginal clientrequestuseragent requestuseragent csuseragent",
    "forwarded": "httpxforwardedfor xforwardedfor forwardedfor xff requestxforwardedfor",
    "message": "raw message log line textpayload body content properties",
}
# For the names of other programs, in a line that has a request's method.
_ENDINGS = {
    "address": r"(client|remote|source|src|viewer|peer|visitor)(ip|addr|address|ipaddress)",
    "time": r"timestamp|datetime|(request|start|event)(time|date)(utc|iso)?(?<!requesttime)",
    "target": r"uri|url|path",
    "status": r"status|(status|response)code(sent)?|^response",
    "size": r"(?<!request)(sent|res|resp|response|body|out)(headerscontent|byte)?(bytes|size|length|len)"
    r"|bytes(sent|out)|^contentlength",
    "referrer": r"referr?er",
    "agent": r"useragent",
}
_MOMENT = re.compile(r"\d\d/\w{3}/\d{4}:\d\d:|\d{4}-\d\d-\d\d[T ]\d\d:")
_REQUEST_LINE = re.compile("[A-Z]+ /")
_METHOD = re.compile(r"(request|req|http)(method|verb)$")
_BEHIND_THE_PROXY = re.compile(r"upstream|origin(?!al)|backend|cache|server|referr?er(?=.)")
_OMITS_EMPTY = "httpRequest.requestUrl"  # Google Cloud's lines have no key for a referrer that is missing
_EARLIEST = 1e8  # a smaller number is how long the request took


def find_keys(keys: Mapping[str, object]) -> dict[str, list[str]]:
    """By role, the keys that may have it, the likeliest first. Those of "web" show the line to be a web server's."""
    by_name = {_normalised(key, steps): key for steps in (1, 2, 3, 0) for key in sorted(keys)}
    # Where the method is nested, so is the request as the client made it: `proxy.path` is that, and `path` a route.
    if (method := by_name.get("method", "")).count(".") == 1:
        beside = [key for key in keys if key.rpartition(".")[0] == method.rpartition(".")[0]]
        by_name |= {name: key for key in beside if (name := _normalised(key, 1)) in ("path", "uri", "url")}
    found = {role: [by_name[name] for name in names.split() if name in by_name] for role, names in _NAMES.items()}
    whole = {_normalised(key, 0): key for key in sorted(keys)}
    found["web"] = [key for name, key in whole.items() if _METHOD.search(name)]
    start = found.pop("start")  # in an application's event, a number like any other
    found["time"] += start if found["target"] else []
    if found["target"]:
        found["time"].sort(key=lambda key: to_number(keys[key]) < _EARLIEST)
        found["status"].sort(key=lambda key: str(keys[key]).isalpha())  # such as "warn"
    found["method"] = found["method"] or found["web"]
    is_request = any(found["method"] or _REQUEST_LINE.match(str(keys[key])) for key in found["target"])
    is_request |= bool(found["web"])
    is_request |= not found["visitor"] and bool(found["address"]) and keys.get(method) in ("GET", "HEAD", "POST")
    own = {name: key for name, key in whole.items() if not _BEHIND_THE_PROXY.search(name)}
    for role, ending in _ENDINGS.items() if is_request else ():
        found[role] = found[role] or [key for name, key in own.items() if re.search(f"({ending})$", name)]
    if is_request:  # what no name has told, the values may
        texts = {key: value for key in keys if key in own.values() and type(value := keys[key]) is str}
        found["time"] = found["time"] or [key for key, text in texts.items() if _MOMENT.match(text)]
        hosts = [key for key in texts if _normalised(key, 1) in ("host", "origh") and packed_address(texts[key])]
        found["address"] = found["address"] or hosts
    return found


def logs_referrers(found: dict[str, list[str]]) -> bool:
    """Whether a line with these keys would show a referrer, had there been one."""
    has_all_headers = any("headers." in key for key in found["agent"])
    return bool(found["referrer"]) or has_all_headers or _OMITS_EMPTY in found["target"]


def _normalised(key: str, steps: int) -> str:
    """A header's list of one value, or its entry among names and values, goes by the header's name."""
    path = key.removesuffix(".0").removesuffix(".value" if "headers." in key else "").split(".")
    return "".join(filter(str.isalnum, "".join(path[-steps:]).lower()))
