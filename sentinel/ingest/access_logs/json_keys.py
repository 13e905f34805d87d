"""What the keys of a JSON log are called by the programs that write one."""

import re

# In lower case and without punctuation, the likeliest first. A nested key matches by its path, or by its last steps.
_NAMES = {
    "visitor": "visitor visitorid",
    "user": "userid user username uid clientid sessionid session",
    "address": """remoteaddr remoteip clientip clienthost clientaddr remoteaddress cip cliip clientaddress
        downstreamremoteaddress sourceip srcip ip ipaddress addr client remote""",
    "time": """msec edgestarttimestamp reqtimesec startutc time timestamp ts timeiso8601 timelocal t datetime
        timestampms timegenerated date""",
    "start": "starttime startedat",
    "day": "date",
    "method": "requestmethod clientrequestmethod httpmethod csmethod reqmethod method verb",
    "target": """clientrequesturi originalrequesturiwithargs requesturi request requestline uri url path requestpath
        urlpath urloriginal req requesturl clientrequestpath csuristem reqpath pathandquery httprequest""",
    "status": """edgeresponsestatus downstreamstatus responsestatuscode status statuscode responsestatus responsecode
        httpstatus httpstatuscode scstatus code""",
    "size": """bodybytessent edgeresponsebodybytes edgeresponsebytes downstreamcontentsize responsebodybytes
        responsebodysize responsesize responsebytes bytessent sentbytes scbytes bytes size bodybytes""",
    "referrer": "httpreferer httpreferrer referer referrer ref clientrequestreferer requestreferer csreferer",
    "agent": "httpuseragent useragent agent ua useragentoriginal clientrequestuseragent requestuseragent csuseragent",
    "forwarded": "httpxforwardedfor xforwardedfor forwardedfor xff requestxforwardedfor",
}
# For the names of other programs, in a line that has a request's method.
_ENDINGS = {
    "address": r"(client|remote|source|src|viewer|peer)(ip|addr|address|ipaddress)",
    "time": r"timestamp|datetime|(request|start|event)(time|date)(utc|iso)?(?<!requesttime)",
    "target": r"uri|url|path",
    "status": r"status|statuscode|responsecode",
    "size": r"(sent|response|resp|body|out)(bytes|size|length)|bytes(sent|out)",
    "referrer": r"referr?er",
    "agent": r"useragent",
}
_METHOD = re.compile(r"(request|req|http)(method|verb)$")
_BEHIND_THE_PROXY = re.compile(r"upstream|origin(?!al)|backend|cache|server|referr?er(?=.)")

OMITS_EMPTY = frozenset({"httpRequest.requestUrl"})  # Google Cloud's lines have no key for a referrer that is missing


def find_keys(keys: tuple[str, ...]) -> dict[str, list[str]]:
    """By role, the keys that may have it, the likeliest first. Those of "web" show the line to be a web server's."""
    by_name = {_normalised(key, steps): key for steps in (1, 2, 3, 0) for key in sorted(keys)}
    found = {role: [by_name[name] for name in names.split() if name in by_name] for role, names in _NAMES.items()}
    whole = {_normalised(key, 0): key for key in sorted(keys)}
    found["web"] = [key for name, key in whole.items() if _METHOD.search(name)]
    start = found.pop("start")  # in an application's event, a number like any other
    found["time"] += start if found["target"] else []
    found["method"] = found["method"] or found["web"]
    own = {name: key for name, key in whole.items() if not _BEHIND_THE_PROXY.search(name)}
    for role, ending in _ENDINGS.items() if found["web"] else ():
        found[role] = found[role] or [key for name, key in own.items() if re.search(f"({ending})$", name)]
    return found


def _normalised(key: str, steps: int) -> str:
    return "".join(filter(str.isalnum, "".join(key.split(".")[-steps:]).lower()))
