"""Tells a payload's format from how it begins."""

import codecs
import re
from collections.abc import Callable

from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats import bare, collectd, graphite, json_object, line_protocol, prometheus
from sentinel.ingest.formats.reading import Readings, broken
from sentinel.ingest.formats.times import Clock

_READERS: dict[str, Callable[[bytes, Route, Clock], Readings]] = {
    "line_protocol": line_protocol.read,
    "collectd": collectd.read,
    "graphite": graphite.read,
    "prometheus": prometheus.read,
    "bare": bare.read,
}

_VALUE = rb"(?:[-+]?+\.?+\d[\d.eE+-]*+|[-+]?+(?i:nan|inf))"
_VALUE_AND_TIME = rb"[ \t]++%s(?:[ \t]++(?:%s|N))?+[ \t\r\0]*+(?:\n|\Z)" % (_VALUE, _VALUE)
# In order of precedence. None of them goes back over what it has read.
_FORMAT = re.compile(
    rb"""\s*+(?:
        (?P<json> [{\[] )
      | (?P<collectd> (?: \d{9,}+ (?:\.\d++)?+ | \d++\.\d{3} | N ) : [-+.\dnNiU] )  # but not a time of day
      | (?P<bare> [!-~]*+ [\s\0]*+ \Z )
      | (?: \#(?![ ](?:HELP|TYPE)[ ]) [^\n]*+ \s*+ )*+ (?:
            (?P<prometheus> \#[ ] | [A-Za-z_:][\w:.]*+ [ ]?+ \{ | (?=[a-z]|\w*_) [\w:]++ %s )
          | (?P<line_protocol> (?:[^\s\\]++|\\.)++ [ ]++ (?:[^\s,=\\]++|\\.)++ = )
          | (?P<graphite> [^\s.;]++ [.;] \S++ %s | \S++ [ ]++ %s [ ]++ \d{9} )
        )
    )"""
    % (_VALUE_AND_TIME, _VALUE_AND_TIME, _VALUE),
    re.VERBOSE,
)


def format_of(payload: bytes) -> str | None:
    found = _FORMAT.match(payload)
    return found.lastgroup if found else None


def read_payload(payload: bytes, route: Route, clock: Clock, witness: json_object.Witness | None = None) -> Readings:
    """Raises RejectedError, at once or while the readings are taken."""
    payload = payload.removeprefix(codecs.BOM_UTF8)
    name = (route.rule and route.rule.format) or format_of(payload)
    if name is None:
        raise broken("not in any known format", payload)
    if name in ("json", "telegraf_json"):
        return json_object.read(payload, route, clock, witness)
    return _READERS[name](payload, route, clock)
