"""Names a series of Prometheus's data model, the same whichever way it came."""

from collections.abc import Mapping

from sentinel.common.quantities import declarable
from sentinel.common.series_names import NO_SENDER
from sentinel.ingest.formats.names import Tags
from sentinel.ingest.formats.reading import ALL_COUNTERS, ALL_GAUGES, UNTYPED, Subject, first_tag

# By a family's type: the endings of its samples' names, and what those samples are.
_PARTS = {
    "counter": (("total",), "counter"),
    "histogram": (("sum", "count", "bucket"), "counter"),
    "summary": (("sum", "count"), "counter"),
    "gaugehistogram": (("gsum", "gcount", "bucket"), "gauge"),
}
# Likewise for the samples that bear the family's own name, which in a summary are its quantiles.
_WHOLES = {"counter": "counter", "gauge": "gauge", "summary": "gauge"}
_TYPES = {"counter": ALL_COUNTERS, "gauge": ALL_GAUGES}


def identify_series(
    name: str, tags: Tags, declared: str = "", sender: str = "", labels: Tags = (), unit: str = ""
) -> Subject:
    """`tags` are the series' labels without `__name__`, and `declared` is "counter", "gauge" or anything else.

    `sender` owns a series that names no instance but localhost. `labels` are known to describe the entity, as a
    resource's attributes do. The engine takes the tags that describe the entity out of the name.
    """
    tags = tuple(tag for tag in tags if tag[1])  # an empty label is no label
    entity, types = _entity(tags, sender), _TYPES.get(declared, UNTYPED)
    return Subject(entity=entity, tags=tags, labels=labels, fields=(name,), types=types, unit=declarable(unit))


def declared_type(name: str, families: Mapping[str, str]) -> str:
    """What a sample is, by the types of the metric families: "counter", "gauge", or "" if they do not say."""
    declared = families.get(name, "untyped")
    if declared not in ("untyped", "unknown"):
        return _WHOLES.get(declared, "")
    family, _, part = name.rpartition("_")
    if family in families:
        parts, of_parts = _PARTS.get(families[family], ((), ""))
        return of_parts if part in parts else ""
    # Telegraf declares gauges such as mem_total untyped.
    return "counter" if part == "total" and name not in families else ""


def declared_unit(name: str, units: Mapping[str, str]) -> str:
    """That of a sample, by the units of the metric families."""
    family, _, part = name.rpartition("_")
    return units.get(name) or (units.get(family, "") if part in ("total", "sum", "gsum") else "")


def is_creation_time(name: str, families: Mapping[str, str]) -> bool:
    """Client libraries add to each counter a series that tells when it began."""
    family = name.removesuffix("_created")
    declared = families.get(family, families.get(family + "_total"))
    return family != name and declared in ("counter", "histogram", "summary")


def _entity(tags: Tags, sender: str) -> str:
    instance = first_tag(tags, "instance")
    if instance and not (sender and instance.startswith(("localhost", "127.0.0.1"))):
        return instance
    # A host label is often a site's name that many servers share, so it counts only for want of a sender.
    return sender or first_tag(tags, "host", "hostname") or NO_SENDER
