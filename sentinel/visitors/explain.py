"""Reasons and kinds of visitor, in plain words. Every count in a reason is one of lines in the log."""

import math

import numpy as np

from sentinel.common.quantities import duration
from sentinel.common.records import Record, Rows
from sentinel.engine.alerts.alert import moment
from sentinel.visitors import groups
from sentinel.visitors.clustering import HABIT_DEVIATION
from sentinel.visitors.features import COSTS, HIGHS, LOWS, OF_WEEK, PER_WINDOW, Feature

_TRAITS = {
    Feature.REQUESTS: "ask for a lot",
    Feature.WRITES: "send forms",
    Feature.FAILURES: "meet errors",
    Feature.KILOBYTES: "download a lot",
    Feature.NO_REFERRER: "send no referrer",
    Feature.ROBOTS_FILE: "read robots.txt",
    Feature.STEADY: "keep a steady pace",
    Feature.RETURNS: "come back often",
}
_WAYS = {
    groups.READS: "read pages without their assets",
    groups.READS_UNREFERRED: "read pages without assets or a referrer",
    groups.FAILS: "asked for what was not found or refused",
    groups.WRITES: "POSTed to the same path, and did little else",
}


def reason(kept: Record, tally: Record, number_names: list[str], units: Rows) -> str:
    """As in `52 requests and 8 kB in 40 s, from ... to ...: 50 not found or refused (typical: 0)`; or empty."""
    found = zip(*(kept[part].tolist() for part in ("features", "typical", "numbers")), strict=True)
    factors = [factor for factor in found if factor[0] >= 0]
    if not tally["requests"]:
        return ", ".join(
            _of_number(feature, typical, value, number_names, units) for feature, typical, value in factors
        )
    said = {Feature(feature % PER_WINDOW): typical for feature, typical, _ in factors}
    if Feature.FAILURES in said:
        said.pop(Feature.MOSTLY_FAILS, None)  # it would say the same again
    phrases = (_phrase(feature, typical, tally) for feature, typical in said.items())
    return ": ".join(filter(None, [_span(tally), ", ".join(dict.fromkeys(filter(None, phrases)))]))


def group_reason(group: Record) -> str:
    counts = [_counted(group["writes"], "POST"), f"{group['failures']:,} not found or refused"]
    told = "".join(f", {text}" for text in counts if not text.startswith("0"))
    return f"{group['addresses']:,} addresses {_WAYS[group['way'] % groups.KINDS_OF_WAY]}: {_span(group)}{told}"


def cluster_name(clusters: Record, cluster: int, norm: Record, number_names: list[str]) -> str:
    """What its members are, and the two ways in which they differ most from the site's people."""
    centre, is_known = clusters["centres"][:, cluster], clusters["counts"][:, cluster] > 0
    traits = []
    for feature in (*(OF_WEEK + trait for trait in _TRAITS), *range(HIGHS, HIGHS + len(number_names))):
        deviation = HABIT_DEVIATION if OF_WEEK + COSTS <= feature < HIGHS else norm["deviations"][feature]
        excess = (centre[feature] - norm["centres"][feature]) / deviation if deviation and is_known[feature] else 0
        if feature >= HIGHS and abs(excess) > 0.75:
            traits.append((abs(excess), f"have {'high' if excess > 0 else 'low'} {number_names[feature - HIGHS]}"))
        elif excess > 0.75:
            traits.append((excess, _TRAITS[Feature(feature - OF_WEEK)]))
    noun = "users"
    if is_known[OF_WEEK] and centre[OF_WEEK + Feature.NO_ASSETS] > 0.8:
        noun = "page-only clients"
    elif is_known[OF_WEEK] and norm["of_browsers"]:
        noun = "browsers"
    strongest = [text for _, text in sorted(traits, reverse=True)[:2]]
    return f"{noun} that {' and '.join(sorted(strongest))}" if strongest else f"ordinary {noun}"


def proxy_hint(visitor: str, share: float) -> str:
    return (
        f"{visitor} sends {share:.0%} of the requests, so it looks like an unconfigured proxy; "
        "if it is one, add it to visitors.proxies and log X-Forwarded-For"
    )


def _span(tally: Record) -> str:
    start, end = float(tally["start"]), float(tally["end"])
    amounts = _counted(tally["requests"], "request") + f" and {_size(tally['bytes'])}" * bool(tally["bytes"])
    return f"{amounts} in {duration(max(end - start, 1))}, from {moment(start)} to {moment(end)}"


def _phrase(feature: Feature, typical: float, tally: Record) -> str:
    pages, assets = int(tally["requests"] - tally["assets"]), int(tally["assets"])
    usual = f" (typical: {math.expm1(typical):z,.0f})"
    match feature:
        case Feature.REQUESTS | Feature.NO_ASSETS if tally["own"] > 2 * pages:
            return f"{_counted(assets, 'asset')} for {_counted(pages, 'page')}"
        case Feature.REQUESTS:
            return f"{pages:,} besides assets{usual}"
        case Feature.WRITES:
            return _counted(tally["writes"], "POST") + usual
        case Feature.FAILURES:
            return f"{tally['failures']:,} not found or refused{usual}"
        case Feature.MOSTLY_FAILS:
            return f"{tally['failures']:,} not found or refused"
        case Feature.KILOBYTES:
            return f"{_size(tally['bytes'])} (typical: {_size(1000 * math.expm1(typical))})"
        case Feature.NO_ASSETS:
            return f"only {_counted(assets, 'asset')}" * (2 * assets < pages) if assets else "no assets"
        case Feature.NO_REFERRER:
            return f"{tally['unreferred']:,} without a referrer"
        case Feature.ROBOTS_FILE:
            return f"{tally['robots_files']:,} for robots.txt"
        case Feature.STEADY:
            return f"{tally['steady']:,} at a steady pace"
        case Feature.RETURNS:
            return _counted(tally["visits"], "visit")


def _of_number(feature: int, typical: float, value: float, number_names: list[str], units: Rows) -> str:
    slot, sign = (feature - HIGHS, 1) if feature < LOWS else (feature - LOWS, -1)
    name = number_names[slot]
    written, usual = str(np.float32(value)).removesuffix(".0"), sign * math.sinh(typical) * units[slot]
    return f"{name} {written} (typical: {f'{usual:,.0f}' if 100 <= abs(usual) < 1e9 else f'{round(usual, 9) + 0:.3g}'})"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _size(size: float) -> str:
    scale, unit = (1e6, "MB") if size >= 1e7 else (1e3, "kB") if size >= 1e4 else (1, "bytes")
    return f"{size / scale:,.0f} {unit}"
