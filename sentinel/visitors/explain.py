"""Reasons and kinds of visitor, in plain words."""

import math

from sentinel.common.quantities import duration
from sentinel.common.records import Record
from sentinel.visitors.features import FEWEST_REQUESTS, FIRST_NUMBER, MOST_PATHS, Feature
from sentinel.visitors.population import variance_of

_MOST_PHRASES = 3
_PHRASES = {
    Feature.RATE: "about {} requests besides assets in 10 min",
    Feature.BURST: "about {} requests besides assets in 10 s",
    Feature.PATHS: "about {} distinct paths",
    Feature.REPEATS: "about {} requests for each path",
    Feature.BYTES: "about {} in 10 min",
    Feature.STAY: "about {} on the site in a day",
    Feature.VISITS: "about {} visits in a week",
    Feature.REGULARITY: "pauses that vary by only {}",
    Feature.ERRORS: "{} not found or refused",
    Feature.POSTS: "{} POSTs",
    Feature.BARE: "{} assets per page",
    Feature.UNREFERRED: "{} without a referrer",
}
_TRAITS = {
    Feature.RATE: "ask for a lot",
    Feature.BURST: "come in bursts",
    Feature.PATHS: "read many pages",
    Feature.REPEATS: "repeat themselves",
    Feature.BYTES: "download a lot",
    Feature.STAY: "stay long",
    Feature.VISITS: "come back often",
    Feature.REGULARITY: "keep a steady pace",
    Feature.ROBOTS_FILE: "read robots.txt",
    Feature.ERRORS: "meet errors",
    Feature.POSTS: "send forms",
    Feature.UNREFERRED: "send no referrer",
}


def reason(evidence: Record, number_names: list[str]) -> str:
    """As in `52 requests in 40 s: about 50 distinct paths (typical: 2), 96% not found or refused (typical: 1%)`."""
    found = zip(*(evidence[part].tolist() for part in ("features", "values", "typical")), strict=True)
    factors = [(feature, value, typical) for feature, value, typical in found if feature >= 0]
    unsaid = {Feature.STRANGENESS}  # nobody can check it
    if any(factor[0] in (Feature.BURST, Feature.PATHS, Feature.REPEATS) for factor in factors):
        unsaid.add(Feature.RATE)  # it would say the same again
    factors = [factor for factor in factors if factor[0] not in unsaid][:_MOST_PHRASES] or factors
    text = ", ".join(_phrase(*factor, number_names) for factor in factors) or "a little unlike the others in many ways"
    if evidence["requests"] < FEWEST_REQUESTS or (factors and all(factor[0] >= FIRST_NUMBER for factor in factors)):
        return text
    return f"{evidence['requests']:,} requests in {duration(max(float(evidence['span']), 1))}: {text}"


def cluster_name(clusters: Record, cluster: int, population: Record, number_names: list[str]) -> str:
    """What its members are, and the two ways in which they differ most from the site's other visitors."""
    centre, known = clusters["centres"][:, cluster], clusters["counts"][:, cluster] > 0
    traits = []
    for feature in (*_TRAITS, *range(FIRST_NUMBER, FIRST_NUMBER + len(number_names))):
        excess = (centre[feature] - population["means"][feature]) / math.sqrt(variance_of(population, int(feature)))
        if known[feature] and feature >= FIRST_NUMBER and abs(excess) > 0.75:
            level = "high" if excess > 0 else "low"
            traits.append((abs(excess), f"have {level} {number_names[feature - FIRST_NUMBER]}"))
        elif known[feature] and excess > 0.75:
            traits.append((excess, _TRAITS[Feature(feature)]))
    noun = "users"
    if known[Feature.BARE]:
        noun = "page-only clients" if centre[Feature.BARE] > 0.8 else "browsers"
    strongest = [text for _, text in sorted(traits, reverse=True)[:2]]
    return f"{noun} that {' and '.join(sorted(strongest))}" if strongest else f"ordinary {noun}"


def proxy_hint(visitor: str, share: float) -> str:
    return (
        f"{visitor} sends {share:.0%} of the requests, so it looks like an unconfigured proxy; "
        "if it is one, add it to visitors.proxies and log X-Forwarded-For"
    )


def _phrase(feature: int, value: float, typical: float, number_names: list[str]) -> str:
    if feature >= FIRST_NUMBER:
        name = number_names[feature - FIRST_NUMBER]
        return f"{name} about {_number(math.sinh(value))} (typical: {_number(math.sinh(typical))})"
    if feature == Feature.STRANGENESS:
        return "like none of the site's kinds of visitor"
    if feature == Feature.ROBOTS_FILE:
        return f"asked for robots.txt ({typical:.0%} of visitors do)"
    text = _PHRASES[Feature(feature)].format(_amount(feature, value))
    if feature == Feature.PATHS and math.expm1(value) > MOST_PATHS:
        text = f"over {MOST_PATHS:,} distinct paths"
    return f"{text} (typical: {_amount(feature, typical)})"


def _amount(feature: int, value: float) -> str:
    """A feature in the units of the log."""
    match feature:
        case Feature.RATE | Feature.BURST | Feature.PATHS:
            return f"{max(math.expm1(value), 1):,.0f}"
        case Feature.BYTES:
            kilobytes = math.expm1(value)
            return f"{kilobytes / 1000:,.0f} MB" if kilobytes >= 2000 else f"{kilobytes:,.0f} kB"
        case Feature.STAY:
            return duration(60 * math.expm1(value))
        case Feature.VISITS | Feature.REPEATS:
            return f"{math.exp(value):,.0f}"
        case Feature.REGULARITY:
            return f"{1 / value - 1:.0%}"
        case Feature.BARE:
            return f"{max(1 / max(value, 0.01) - 1, 0):.1f}".removesuffix(".0")
    return f"{abs(value):.0%}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{round(value, 9) + 0:.3g}"
