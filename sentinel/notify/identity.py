"""Which of the destinations after a change of the settings is which of those before it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sentinel.engine.alerts.alert import Severity


class Identity(NamedTuple):
    name: str
    fingerprint: str  # KIND:DIGEST of its address; empty in state that version 0.1 stored
    min_severity: Severity


_CLUES: tuple[Callable[[Identity], object], ...] = (  # the surest first
    lambda each: each.fingerprint and (each.fingerprint, each.name, each.min_severity),
    lambda each: each.fingerprint and (each.fingerprint, each.min_severity),
    lambda each: each.fingerprint and (each.fingerprint, each.name),
    lambda each: each.fingerprint,
    lambda each: each.name,
)


def kind_in(fingerprint: str) -> str:
    return fingerprint.partition(":")[0]


def match(before: list[Identity], after: list[Identity]) -> dict[str, str]:
    """The former name of each that has kept its address or its name. A name may be no more than a position."""
    former: dict[str, str] = {}
    for clue in _CLUES:
        for new in after:
            same = (old.name for old in before if clue(old) == clue(new) and old.name not in former.values())
            if clue(new) and new.name not in former and (name := next(same, None)):
                former[new.name] = name
    return former


def replacements(before: list[Identity], after: list[Identity], matched: Mapping[str, str]) -> dict[str, str]:
    """For each newcomer, the one of its kind and severity that has left in the same change."""
    left, replaced = [old for old in before if old.name not in matched.values()], {}
    for new in after:
        kind, _, digest = new.fingerprint.partition(":")
        alike = (old for old in left if kind_in(old.fingerprint) in (kind, ""))
        heir_to = next((old for old in alike if old.min_severity == new.min_severity), None)
        if heir_to and digest and new.name not in matched:
            replaced[new.name] = heir_to.name
            left.remove(heir_to)
    return replaced
