"""Finds the groups of entities that do the same work: from a rule, or else from their labels, names and series."""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.detector.peers import FEWEST

_ROLES = ("service", "service.name", "app", "application", "role", "tier", "job")  # the most telling first
_SCOPES = ("env", "environment", "deployment.environment.name", "cluster", "region", "dc", "datacenter", "site")
_POD = re.compile(r"(-[b-df-hj-np-tv-xz2-9]{6,10})?-[b-df-hj-np-tv-xz2-9]{5}$")  # Kubernetes leaves out the vowels
_WORD = re.compile(r"([^\W\d_]+)\d*[a-z]?")  # of a part of a name, unless that is a number or a hash
_SEPARATORS = re.compile(r"[\W_]+")
_STAGES = frozenset({"canary", "new", "blue", "green"})


class Kin(NamedTuple):
    """What an entity says of its group by itself."""

    stem: str  # its name without what numbers it; or the group that a rule gives it
    labels: tuple[str, ...] = ()
    role: str = ""
    is_given: bool = False

    @property
    def name(self) -> str:
        return self.stem or self.role


NO_KIN = Kin("", is_given=True)


def kin_of(entity: str, labels: Mapping[str, str], given: str | None = None) -> Kin:
    """
    >>> [kin_of(name, {}).stem for name in ("web01.example.org:9100", "web-canary", "api-7d9f8b6c4-xkzqp", "10.0.0.7")]
    ['web', 'web', 'api', '']
    """
    if given is not None:
        return Kin(given, is_given=True)
    host, _, domain = entity.partition(".")
    parts = _SEPARATORS.split(_POD.sub("", host.lower()))
    words = (match[1] for match in map(_WORD.fullmatch, parts) if match)
    stem = "-".join(word for word in words if word not in _STAGES)
    role = next((labels[key] for key in _ROLES if key in labels), "")
    return Kin(stem, (re.sub(r"\d", "", domain), *(labels.get(key, "") for key in _ROLES + _SCOPES)), role)


def is_canary(entity: str, labels: Mapping[str, str]) -> bool:
    """
    >>> is_canary("api-canary-7d9f8b6c4-xkzqp", {}), is_canary("api7", {"track": "canary"}), is_canary("api7", {})
    (True, True, False)
    """
    words = map(_WORD.fullmatch, _SEPARATORS.split(entity.lower()))
    return "canary" in (*(word[1] for word in words if word), *labels.values()) or labels.get("canary") == "true"


def find_groups(kins: Sequence[Kin], series_sets: Sequence[Hashable]) -> tuple[list[int], list[str]]:
    """For each entity the number of its group, and the name of each group.

    Entities of one kin are a group. Where they are too few, those with the same labels and the same series are; and
    one whose name tells nothing, such as `canary`, joins the largest group that has its labels and series.
    """
    firsts, places = _distinct(kins, series_sets)
    distinct, sizes, alike = (
        [(kins[at], series_sets[at]) for at in firsts],
        Counter[Kin](),
        Counter[tuple[Kin, Hashable]](),
    )
    for (kin, series), count in zip(distinct, np.bincount(places).tolist(), strict=True):
        sizes[kin] += count
        alike[kin, series] += count
    largest: dict[Hashable, Kin] = {}
    for (kin, series), _ in alike.most_common():
        if sizes[kin] >= FEWEST:
            largest.setdefault((kin.labels, series), kin)
    numbers: dict[Hashable, int] = {}
    groups: list[int] = []
    names: list[str] = []
    for at, (kin, series) in enumerate(distinct):
        key: Hashable = kin
        name = kin.name
        if kin.is_given:
            key = kin if kin.stem else at
        elif sizes[kin] < FEWEST:
            joined = None if kin.stem else largest.get((kin.labels, series))
            key, name = (joined, joined.name) if joined else ((kin.labels, series), kin.role)
        if key not in numbers:
            numbers[key] = len(names)
            names.append(name)
        groups.append(numbers[key])
    return np.array(groups, np.intp)[places].tolist(), names


def _distinct(kins: Sequence[Kin], series_sets: Sequence[Hashable]) -> tuple[list[int], NDArray[np.intp]]:
    """The first of each set of entities that must be in one group, and each entity's place among those.

    Equal kins are mostly one object, so identity finds them without a look at their contents.
    """
    numbers = dict(zip(dict.fromkeys(series_sets), itertools.count()))
    sets = np.fromiter(map(numbers.__getitem__, series_sets), np.intp, len(kins))
    _, of_kins, which = np.unique(
        np.fromiter(map(id, kins), np.intp, len(kins)), return_index=True, return_inverse=True
    )
    is_alone = np.array([kins[at].is_given and not kins[at].stem for at in of_kins.tolist()], np.bool_)[which]
    keys = np.where(is_alone, -1 - np.arange(len(kins)), which * len(numbers) + sets)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return sorted(firsts.tolist()), firsts.argsort().argsort()[places]
