"""What a series' name says of whether more of it is worse, and of whether it can be used up."""

import re
from functools import lru_cache

from sentinel.common.series_names import metric_of, split_name

# In rising order: what a busy host has more of; what users wait for; what should not happen at all.
NONE, STRAIN, LATENCY, FAILURE = range(4)

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_STATUS_TAG = re.compile("code|status|result|outcome|level|severity", re.IGNORECASE)


def _words(stems: str, words: str) -> re.Pattern[str]:
    """A long stem counts anywhere, as in `rxerrors`, but a short word only alone."""
    return re.compile(f"{stems}|(?<![a-z0-9])(?:{words})(?![a-z0-9])")


_FAILURE = _words(
    "error|fail|timeout|exception|reject|refus|denied|crash|panic|restart|unhealthy|unavailable|corrupt|deadlock",
    r"errs?|(?<!page_)faults?|oom|aborts?|aborted|(?:http|code|status)_?5\d\d|5xx",
)
_LATENCY = _words("latenc|duration|response.?time", r"delays?|rtt|ttfb|p[59]\d+")
_STRAIN = _words(
    "wait|queue|backlog|pending|retrans|throttl|evict|discard", "lag|drops?|dropped|loss|lost|retry|retries"
)
_TRAFFIC = _words("consumed|processed|published|delivered|completed|throughput", "sent|received|acked")
_BUSY = _words("cpu|heap|utili[sz]", "util|busy")
_USED = _words("used|usage|mem|swap|disk", "ram")
_PERCENT = _words("percent|%", "pct")
_NO_SHARE = _words("idle|free|avail|temp|freq|hz|bytes|count|load|power", "cores?|[kmg]i?b")
_TALLY = re.compile(r"[._:](count|sum)$")  # of a histogram: it rises and falls with the traffic


@lru_cache(maxsize=4096)
def harm_of(name: str) -> int:
    """
    >>> [harm_of(name) for name in ("ifInErrors", "requests{code=503}", "p99_ms", "cpu.usage_iowait")]
    [3, 3, 2, 1]
    >>> {harm_of(name) for name in ("rps{backend=default,port=5000}", "terrace", "queue_consumed", "latency_count")}
    {0}
    """
    metric, tags = split_name(name)
    metric = _HUMP.sub("_", metric).lower()
    statuses = (f"status_{value.lower()}" for key, value in tags if _STATUS_TAG.search(key))
    if any(map(_FAILURE.search, (metric, *statuses))):
        return FAILURE
    if _LATENCY.search(metric):
        return NONE if _TALLY.search(metric) else LATENCY
    return STRAIN if _STRAIN.search(metric) and not _TRAFFIC.search(metric) else NONE


@lru_cache(maxsize=4096)
def is_share(name: str) -> bool:
    """Whether it says how much of something is in use.

    >>> {is_share(name) for name in ("CPUUtilization", "jvm.heap", "mem.used_percent", "process_cpu_seconds_total")}
    {True}
    >>> {is_share(name) for name in ("node_cpu{mode=idle}", "cpu_temp", "heap_mb", "humidity_percent", "water_used")}
    {False}
    """
    name = _HUMP.sub("_", name).lower()
    metric = metric_of(name)
    is_used = _BUSY.search(metric) or (_USED.search(metric) and _PERCENT.search(metric))
    return bool(is_used and not _NO_SHARE.search(name))
