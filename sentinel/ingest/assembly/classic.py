"""Finds the classic histograms among a shape's names: `X_bucket{le=...}`, `X_sum` and `X_count`."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from sentinel.common.samples import Shape
from sentinel.common.series_names import split_name, tag_suffix
from sentinel.ingest.assembly.buckets import COUNT, ENDINGS, MEAN, UPPER, Numbers

_PART = re.compile(r"([^{]*)_g?(sum|count)(\{.*)?", re.DOTALL)


class Family(NamedTuple):
    """A histogram whose buckets, up to the infinite one, are all in one row."""

    names: tuple[str, ...]  # of its count, mean and quantile
    bounds: Numbers
    pick: Callable[[Sequence[float]], Numbers]  # takes the row, and gives the buckets' counts
    count_at: int | None
    sum_at: int | None
    is_gauge: bool  # it tells of the present, and does not accumulate


def names_of(family: str, tags: str) -> tuple[str, ...]:
    return tuple(family + ending + tags for ending in ENDINGS)


def with_reductions(names: Iterable[str]) -> Iterator[str]:
    """The names, and those that end when a histogram's count does."""
    for name in names:
        yield name
        if (part := _PART.fullmatch(name)) and part[2] == "count":
            yield from (part[1] + ending + (part[3] or "") for ending in (MEAN, UPPER))


def is_bucket(name: str) -> bool:
    return _as_bucket(name) is not None


def histogram_of(name: str) -> str | None:
    """For a bucket or a sum, a name that it shares with the rest of what the mean and the quantile need."""
    if bucket := _as_bucket(name):
        return bucket[0] + bucket[1]
    part = _PART.fullmatch(name)
    return part[1] + (part[3] or "") if part and part[2] == "sum" else None


def find_families(shape: Shape, is_known: Callable[[str], bool]) -> tuple[list[Family], list[int]]:
    """Also returns the places of all else. `is_known` takes the name of a count whose buckets are not in this row."""
    buckets: dict[tuple[str, str], dict[float, int]] = defaultdict(dict)
    parts: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    others = set(range(len(shape.names)))
    for at, name in enumerate(shape.names):
        if bucket := _as_bucket(name):
            buckets[bucket[:2]][bucket[2]] = at
            others.remove(at)
        elif part := _PART.fullmatch(name):
            parts[part[1], part[3] or ""][part[2]] = at
    for (family, tags), places in parts.items():
        if (family, tags) in buckets or is_known(family + COUNT + tags):
            others.discard(places.get("sum", -1))
    families, taken = [], {shape.names[at] for at in others}
    for key, by_bound in buckets.items():
        bounds, names = tuple(sorted(by_bound)), names_of(*key)
        if bounds[-1] == math.inf and taken.isdisjoint(names[1:]):
            last, places = by_bound[math.inf], parts[key]
            pick = itemgetter(*map(by_bound.get, bounds)) if len(bounds) > 1 else _only(last)
            is_gauge = shape.names[last] in shape.gauges
            # The last bucket stands in for the count only in a whole scrape. Otherwise that may be in another row.
            count_at = places.get("count", last if shape.has_buckets else None)
            families.append(Family(names, bounds, pick, count_at, places.get("sum"), is_gauge))
            others -= {count_at}
    return families, sorted(others)


def _only(at: int) -> Callable[[Sequence[float]], Numbers]:
    return lambda row: (row[at],)


def _as_bucket(name: str) -> tuple[str, str, float] | None:
    """Its family, its other tags, and its bound."""
    if "_bucket{" not in name:
        return None
    metric, tags = split_name(name)
    others = dict(tags)
    try:
        bound = float(others.pop("le", "nan"))
    except ValueError:
        return None
    is_one = metric.endswith("_bucket") and not math.isnan(bound)
    return (metric.removesuffix("_bucket"), tag_suffix(others.items()), bound) if is_one else None
