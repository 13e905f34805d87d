"""What a request's method, size, referrer and user agent come down to."""

import re
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus
from zlib import crc32

import numpy as np
from is_crawler import crawler_info, crawler_name, is_crawler
from numpy.typing import NDArray

from sentinel.common.requests import MAX_AGENT_CHARS, MAX_CRAWLER_CHARS, Mark
from sentinel.ingest.access_logs.sizes import Sizes
from sentinel.ingest.access_logs.spans import Coded

_WRITING_METHODS = frozenset(("POST", "PUT", "PATCH", "DELETE"))
_NO_REFERRER = frozenset(("", "-", '"-', "'-"))  # Logstash keeps the quotes, and exports guard against formulas
_MAX_AGENT_CHARS = 400  # the library caches what it is asked
_PLAIN_NAME = re.compile(r"[A-Za-z](?:[\w -]|\.(?=[A-Za-z]))*", re.ASCII)


class Fields(NamedTuple):
    """What every format makes of its lines: a column for each field, in which what is not logged is None."""

    clients: Coded
    times: Coded
    methods: Coded
    path_hashes: NDArray[np.uint32]
    path_marks: NDArray[np.uint16]
    paths: NDArray[np.bytes_]
    statuses: Coded
    sizes: Sizes
    referrers: Coded
    agents: Coded
    forwarded: Coded | None  # X-Forwarded-For, if there are proxies


def read_method(method: object) -> int:
    return Mark.POST if method in _WRITING_METHODS else 0


def read_referrer(referrer: object) -> int:
    return 0 if referrer is None else Mark.UNREFERRED if referrer in _NO_REFERRER else Mark.REFERRED


def read_amount(written: str | float | None) -> float:
    """A status or a size; 0 for `-` and all else that is none."""
    try:
        amount = float(written or 0)
    except (ValueError, OverflowError):
        return 0
    return amount if 0 <= amount < 1e15 else 0


def read_agent(agent: object, allowed: tuple[str, ...]) -> tuple[str, str, int, int]:
    """The crawler or tool that a user agent declares, its text, hash and marks. `allowed` is in lower case."""
    if not isinstance(agent, str) or agent in ("", "-"):
        return "", "", 0, 0
    if " " not in agent:  # formats that spaces separate write them as + or %20
        agent = unquote(unquote(agent)) if "%2" in agent else unquote_plus(agent)
    marks: int = Mark.ALLOWED if allowed and any(part in agent.lower() for part in allowed) else 0
    agent = agent[:_MAX_AGENT_CHARS]
    crawler = ""
    if is_crawler(agent):
        name = _PLAIN_NAME.search(crawler_name(agent) or "")
        crawler = name[0][:MAX_CRAWLER_CHARS].strip() if name else "unnamed"
        if (known := crawler_info(agent)) and "search-engine" in known.tags:
            marks |= Mark.SEARCH_ENGINE
    text = agent[:MAX_AGENT_CHARS].encode(errors="replace").decode()
    return crawler, text, crc32(agent.encode(errors="replace")) & 0xFF, marks
