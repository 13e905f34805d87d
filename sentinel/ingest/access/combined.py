"""The common and combined log formats of nginx and Apache."""

import re

from sentinel.networks import packed_address

_QUOTED = r'[^"\\]*+(?:\\.[^"\\]*+)*+'

# Its groups are the fields of a `Line`. The user's name is the client's choice, and may hold spaces and brackets.
LINE = re.compile(
    rf"""
    (?>([^"]*?(?:\\"[^"]*?)*?(?:"")?)[ ]\[([^][]{{10,40}})\][ ]")
    (?:([A-Z]++)[ ])?({_QUOTED})"[ ](\d{{3}})[ ](\d++|-)
    (?:[ ]"({_QUOTED})"[ ]"({_QUOTED})"?)?
    (.*)
    """,
    re.VERBOSE | re.ASCII,
)
_EXTRA_FIELD = re.compile(rf'"({_QUOTED})"|([^\s"=,]++(?:,[ ]?[^\s"=,]++)*+)')


def peer_in(start: str) -> str:
    """The client in what comes before the time: perhaps a virtual host, then the client, an identity and a user."""
    words = start.split()
    if len(words) < 3:
        return words[0] if len(words) == 1 else ""
    identity = words.index("-", 1) if "-" in words[1:] else len(words)
    return words[min(identity, len(words) - 2) - 1]


def forwarded_in(extra: str) -> str:
    """X-Forwarded-For among the fields after the user agent: the first that ends in an address with no port."""
    for quoted, bare in _EXTRA_FIELD.findall(extra):
        field: str = quoted or bare
        if packed_address(field.rpartition(",")[2].strip()):
            return field
    return ""
