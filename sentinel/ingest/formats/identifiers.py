"""Tells from its name that a number identifies or dates something, and measures nothing.

A name's last word says what it is: `port_errors` counts errors, and `source_port` is a port. In doubt it is a
metric, since a hidden metric is a missed outage.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from functools import cache


class Role(StrEnum):
    IDENTIFIER = "identifier"
    ADDRESS = "address"
    SERIAL = "serial number"
    SEQUENCE = "sequence number"
    PORT = "port"
    CLOCK = "clock"


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_THINGS = """
    device dev sensor node machine host server instance station meter asset unit tag beacon client thing vehicle probe
    chip board module inverter battery slave site plant room zone rack disk drive item entity object hardware hw
    endpoint ep source src sender tracker terminal equipment logger container cpu core gpu channel transmitter
"""
# These come and go, or are shared by many devices, so their identifiers do not say who sent a message.
_OCCASIONS = """
    message msg packet pkt frame uplink downlink request req response reply trace span session correlation event
    transaction tx txn deduplication dedup record row entry log reading sample measurement observation report
    telemetry data payload batch lot order job task run cycle trip ticket invoice call command cmd query boot process
    thread parent connection conn sequence seq alarm alert error fault status state mode type class kind category
    condition weather icon recipe program profile config scene effect firmware fw software sw product part vendor
    manufacturer model protocol schema template format gateway gw cell network net pan tenant application app project
    account org organization customer user operator driver shift group cluster key card join destination dst dest
    target remote peer last current next previous active
"""
_OWNERS = _any_of(f"{_THINGS} {_OCCASIONS} local listen http tcp udp mqtt wifi eth sta ap lan wan up down my")
_NUMBER = "(?: ?(?:number|num|no|nr))?"
_UNIT = f"(?: ?{_any_of('s sec secs seconds ms millis milliseconds us micros ns nanos utc unix epoch local')})*"

# Each matches the end of a name's words. Run together, a short word counts only after a known one, unlike in `humid`.
_ENDINGS = {
    Role.SERIAL: rf"(?:serial|\b{_OWNERS}?sn){_NUMBER}",
    Role.SEQUENCE: rf"\b{_OWNERS}?(?:seq|sequence){_NUMBER}|\b(?:bdseq|sqn|nonce|f ?cnt(?: ?up| ?down)?|frame ?counter)"
    r"|\b(?:message|msg|packet|frame) ?(?:number|no|nr)",
    Role.ADDRESS: rf"addr|address|\b{_OWNERS}?(?:mac|ip|ipv ?[46])|\b(?:b ?ssid|ssid|netmask|zip ?code|post ?code)",
    Role.PORT: rf"\b(?:{_OWNERS}|f)?port{_NUMBER}",
    Role.IDENTIFIER: rf"\b{_OWNERS}?(?:id|uid|guid){_NUMBER}|uuid|uniqueid|identifier|eui(?: ?64)?|\bif ?index"
    r"|part ?number|(?:device|object) ?instance|(?:\b|firmware|software|hardware|[fsh]w|build)version"
    rf"|\b(?:idx|p?pid|imei|imsi|iccid|msisdn|vin number|(?:crc|checksum)(?: ?val(?:ue)?)?)"
    rf"|(?:^|\b(?:wifi|radio|rf) ?)channel{_NUMBER}"
    rf"|\b{_any_of(_THINGS + 'model part order batch lot')} ?(?:number|no|nr)",
    Role.CLOCK: rf"(?:time ?stamp|date ?time|\b(?:ts|tst|date|last ?seen|(?:unix|epoch|utc) ?time)|[a-z]ed at){_UNIT}",
}
# `requests_per_ip`, `energy_to_date`, `has_address`, and the `zero_sequence` of three-phase power
_MEASURES = re.compile(
    r"\b(?:per|by|to|distinct|positive|negative|zero|pos|neg|phase|since|until|without|of|invalid|bad|unknown) "
    r"|^(?:n|num|count|total|sum|is|no|free|used|open|duplicate|missing) |^has ?addr|^has |\bunique (?:ip|addr|port)"
)
_MOMENTS = """
    start end stop begin boot reset local device dev sys system server gw gateway ns gps rtc ntp current event sample
    update updated create created creation receive received rx tx send sent report record measurement reading message
    msg publish upload sync fix frame log
"""
_MAYBE_CLOCK = re.compile(
    rf"(?:(?:^|\b{_any_of(_MOMENTS)} ?|\blast.*)time|\b{_any_of(_MOMENTS)}ts|clock|epoch|heartbeat"
    r"|\b(?:t|dt|at|now|rtc|when|since|seen|start|end|boot|sunrise|sunset|expires|expiry)"
    rf"|\b(?:created|updated?|modified|changed|started|ended|published|reported)|\blast ?[a-z]+){_UNIT}$"
)
# In nanoseconds, two seconds look like an epoch.
_DURATION = re.compile(r"\b(?:total|sum|cpu|gc|pause|elapsed|duration|latency|response|count|bytes|value)\b|\b[nu]s$")
_OCCASION = re.compile(rf"\b{_any_of(_OCCASIONS)}(?:s|id|uid|uuid|guid)?\b(?! set\b)")
_LASTING = re.compile(r"(?:id|identifier|idx|instance|eui(?: ?64)?|imei|channel|number|no|nr|mac(?: ?addr(?:ess)?)?)$")
_PASSING = re.compile(r"\b(?:p?pid|b ?ssid|ssid|wifi channel|radio channel|rf channel)$")

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_WRAPPERS = re.compile(r"(?:[./](?:value|val|raw|hex))+$", re.IGNORECASE)
FIRST_EPOCH = 1.4e9
_LONGEST = 120  # characters at the end of a name that are read


def role_of(name: str, beside: Collection[str] = ()) -> Role | None:
    """What a field, column or series is, or None for a metric. `beside` are the names that come with it."""
    role = _role(name.partition("{")[0][-_LONGEST:])
    if role is Role.IDENTIFIER and name[-2:].lower() == "id":
        # It is idle time beside vmstat's `sy`, and a motor's current beside `iq`.
        stem = name[:-2]
        if any(stem + other in beside for other in ("sy", "iq", "Iq", "IQ")):
            return None
    return role


def tells_devices_apart(name: str) -> bool:
    """Whether it stays with one device for life, as `serial` or `pump_id` do, and `uplinkId` or `ip` do not."""
    if not (role := role_of(name)):
        return False
    words = words_of(name)
    if _OCCASION.search(words_of(re.split("[./]", name)[-1])) or _PASSING.search(words):
        return False
    return role is Role.SERIAL or (role in (Role.IDENTIFIER, Role.ADDRESS) and bool(_LASTING.search(words)))


def may_be_clock(name: str) -> bool:
    """A `start_time` may be a moment or a duration, so such a name is a clock only where its value `is_epoch`."""
    if _is_numbered(name):
        return False
    name = _WRAPPERS.sub("", name.partition("{")[0][-_LONGEST:])
    last = words_of(re.split("[./]", name)[-1])
    return bool(_MAYBE_CLOCK.search(last)) and not _DURATION.search(words_of(name))


def is_epoch(value: float) -> bool:
    """Whether it is a moment from 2014 to 2039, in seconds, milliseconds, microseconds or nanoseconds."""
    return value >= FIRST_EPOCH and any(FIRST_EPOCH <= value / unit < 2.2e9 for unit in (1, 1e3, 1e6, 1e9))


def clocks_among(values: Mapping[str, float], doubtful: Iterable[str]) -> tuple[str, ...]:
    return tuple(key for key in doubtful if is_epoch(values[key]))


def words_of(name: str) -> str:
    """`devAddr`, `DEV_ADDR` and `dev-addr` are all `dev addr`."""
    return " ".join(_WORD.findall(name)).lower()


def _is_numbered(name: str) -> bool:
    """`port1` and `channel.0` hold what was measured there."""
    return name[-1:].isdigit() and not name.lower().endswith(("v4", "v6", "eui64"))


def _role(name: str) -> Role | None:
    if _is_numbered(name):
        return None
    bare = _WRAPPERS.sub("", name)
    *parents, last = re.split("[./]", bare)
    words = words_of(last)
    if parents and re.fullmatch(_NUMBER + _UNIT, words):  # `serial.number`, `timestamp.seconds`
        words = f"{words_of(parents[-1])} {words}"
    if _MEASURES.search(words):
        return None
    if bare != name and words in ("port", "channel"):  # what a port or a channel reads
        return None
    return next((role for role, ending in _roles().items() if ending.search(words)), None)


@cache
def _roles() -> dict[Role, re.Pattern[str]]:
    """On demand, since compiling them is a noticeable part of a short command."""
    return {role: re.compile(f"(?:{ending})$") for role, ending in _ENDINGS.items()}
