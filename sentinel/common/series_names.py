"""The spelling of a series' name, `disk.used{mode=rw,path=/var}`, and which of its tags belong in it."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache

Labels = tuple[tuple[str, str], ...]

# The tags that usually describe an entity and are no part of a name.
LABEL_TAGS = (
    *("job", "instance", "service", "app", "application", "role", "tier", "team", "owner", "project", "tenant"),
    *("env", "environment", "cluster", "rack", "site", "dc", "datacenter", "datacentre", "region", "az"),
    *("availability_zone", "monitor", "prometheus", "prometheus_replica", "replica", "__replica__"),
)

NO_SENDER = "prometheus"  # the entity of the series that name no instance, such as most recording rules

_NEEDS_QUOTES = re.compile(r'[,={}"]')
_WORD = r'"(?:[^"]|"")*+"|[^,={}"]*+'
_TAG = re.compile(f"[{{,]({_WORD})=({_WORD})")


def tag_suffix(tags: Iterable[tuple[str, str]]) -> str:
    """`{cpu=cpu0,mode=idle}`, whatever the order of the tags; nothing if there are none."""
    text = ",".join(f"{_quoted(key)}={_quoted(value)}" for key, value in sorted(tags))
    return text and "{" + text + "}"


def metric_of(name: str) -> str:
    return split_name(name)[0]


def split_name(name: str) -> tuple[str, Labels]:
    """The metric and the tags. A name that `tag_suffix` did not spell is all metric."""
    for start in (name.find("{"), name.rfind("{")) if name.endswith("}") else ():  # either part may hold a brace
        if tags := _parse(name[start:]):
            return name[:start], tags
    return name, ()


@lru_cache(maxsize=8192)
def _parse(suffix: str) -> Labels:
    tags = tuple((_unquoted(key), _unquoted(value)) for key, value in _TAG.findall(suffix))
    return tags if tag_suffix(dict(tags).items()) == suffix else ()


def answers_to(wanted: str, name: str, labels: Labels) -> bool:
    """Whether a user who writes `wanted` means this series: labels that its name lacks may be spelt out."""
    (metric, given), (own_metric, own) = split_name(wanted), split_name(name)
    return metric == own_metric and set(own) <= set(given) <= {*own, *labels}


def target_labels(name: str) -> Labels:
    """Prometheus gives `up` the labels of the target and its external ones, and no other."""
    metric, tags = split_name(name) if name.startswith("up{") else ("", ())
    return tags if metric == "up" and "job" in dict(tags) else ()


def shortest_names(series: Mapping[str, Labels], keys: frozenset[str]) -> dict[str, tuple[str, Labels]]:
    """For the names and labels of one entity's series: their names and labels when the tags of `keys` are labels.

    A label stays in the names of a metric whose series it tells apart, so no two names become one.
    """
    keys = keys.union(key for name in series for key, _ in target_labels(name))
    families: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for name, labels in series.items():
        metric, tags = split_name(name)
        families[metric][name] = dict(labels + tags)
    result = {}
    for metric, family in families.items():
        spelt = {key for name in family for key, _ in split_name(name)[1] if key in keys}
        telling = {key for key in spelt if len({tags[key] for tags in family.values() if tags.get(key)}) > 1}
        for kept in (telling, spelt):  # the second, where one series lacks a label that another has
            names = [
                metric + tag_suffix(tag for tag in tags.items() if tag[0] in kept or not is_label(tag, keys))
                for tags in family.values()
            ]
            if len(set(names)) == len(names):
                break
        else:
            names = list(family)
        for (old, tags_of_old), new in zip(family.items(), names, strict=True):
            result[old] = new, tuple(sorted(tag for tag in tags_of_old.items() if is_label(tag, keys)))
    return result


def is_label(tag: tuple[str, str], keys: Container[str]) -> bool:
    return tag[0] in keys and tag[1] != ""


def quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _quoted(text: str) -> str:
    return quote(text) if _NEEDS_QUOTES.search(text) else text


def _unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if text.startswith('"') else text
