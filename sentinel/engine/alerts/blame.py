"""What an anomaly holds against each series: the worst that it has come to, and since when."""

import numpy as np
from msgspec.structs import replace

from sentinel.common.records import NOBODY
from sentinel.common.units import MINUTE
from sentinel.detector import findings
from sentinel.engine import chart_history
from sentinel.engine.alerts.alert import Blamed
from sentinel.engine.alerts.episode import BLAMED
from sentinel.engine.registry.registry import Registry

_STANDING = ("drift", "frozen", "absent")  # their figures are the latest
_LASTING = 10 * MINUTE  # out of its band for so long, a series has not been back since its onset
_ROUNDING = 1 / 64  # of a miss in the chart history


def renewed(
    registry: Registry, entity: str, before: tuple[Blamed, ...], slots: list[int], is_peak: bool
) -> tuple[Blamed, ...]:
    """The blame so far, and that of these suspects. At a peak of the score, theirs is the order."""
    kept = {one.series: _at_its_worst(registry, entity, one) for one in before}
    has_paged, fresh = any(one.urgent for one in before), {}
    # What a rule or a person's word excuses is no fault.
    counting = [slot for slot in slots if registry.series["counted"][slot] or registry.series["standing"][slot]]
    for slot in counting if counting or before else slots:
        new = _as_it_is(registry, slot)
        if old := kept.get(new.series):
            fresh[new.series] = _worse(old, new, registry.series["strayed"][slot] >= _LASTING)
        elif new.urgent or (is_peak and not (has_paged and new.finding == "leap")):  # a recovery is a leap too
            fresh[new.series] = _at_its_worst(registry, entity, new)
    order = [*fresh, *kept] if is_peak else [*kept, *fresh]
    blame = sorted(((kept | fresh)[name] for name in dict.fromkeys(order)), key=lambda one: not one.urgent)
    return tuple([one for one in blame if not _is_healthy(one, blame)][:BLAMED] or blame[:BLAMED])


def _is_healthy(one: Blamed, blame: list[Blamed]) -> bool:
    """A series within its own band is out of step only because another has gone wrong, if one has."""
    faults = [other.series for other in blame if other.urgent and other.finding == "deviation" and not other.is_in_band]
    is_bystander = one.finding in ("sibling", "mode") and bool(faults) and (not one.urgent or one.sibling in faults)
    return one.is_in_band or is_bystander


def _as_it_is(registry: Registry, slot: int) -> Blamed:
    series, name = registry.series[slot], registry.series_table.name
    seen = findings.describe(series, registry.models[slot])
    low, strayed = seen.expected - seen.band, max(float(series["strayed"] - series["cadence"]), 0.0)
    return Blamed(
        name(slot),
        observed=float(series["value"]),
        expected=seen.expected,
        low=low if series["signed"] else max(low, 0.0),
        high=seen.expected + seen.band,
        is_rate=registry.is_rate(slot),
        finding=seen.finding,
        sibling=None if seen.sibling == NOBODY else name(seen.sibling),
        per_day=seen.per_day,
        seconds=seen.seconds,
        unit=registry.unit_of(slot),
        figure="latest" if seen.finding in _STANDING else "worst",
        onset=float(series["time"]) - round(seen.seconds if seen.finding == "frozen" and seen.seconds else strayed),
        urgent=bool(series["urgent"]),
    )


def _worse(old: Blamed, new: Blamed, has_lasted: bool) -> Blamed:
    if new.finding in _STANDING or old.finding in _STANDING:
        takes_over = new.urgent or (new.finding in _STANDING and not old.urgent)
    elif old.urgent:
        takes_over = new.finding == old.finding and new.miss * old.miss > old.miss * old.miss
    else:
        takes_over = _gravity(new) > _gravity(old) or (new.urgent and new.miss * old.miss < 0 and not new.is_in_band)
    # An earlier spike that has passed is not where lasting trouble began.
    begins_anew = not (old.urgent or (has_lasted and old.finding not in _STANDING)) and (new.urgent or takes_over)
    onset = new.onset if begins_anew and new.finding not in _STANDING else old.onset
    return replace(new if takes_over else old, onset=onset, urgent=old.urgent or new.urgent)


def _gravity(blamed: Blamed) -> tuple[bool, bool, float]:
    return not blamed.is_in_band, blamed.finding == "deviation", abs(blamed.miss)


def _at_its_worst(registry: Registry, entity: str, blamed: Blamed) -> Blamed:
    """The loop stops for few samples, so the worst is looked up in the chart history."""
    slot = registry.find(entity, blamed.series)
    if slot == NOBODY or blamed.finding != "deviation" or blamed.onset is None:
        return blamed
    points = chart_history.read(registry.series_table.arrays["histories"][slot])
    misses = (points["value"] - points["expected"]) * (1 if blamed.is_in_band else np.sign(blamed.miss))
    sizes = abs(misses) if blamed.is_in_band else misses
    least = np.maximum(points["band"], (1 + _ROUNDING) * abs(blamed.miss))
    sizes = np.where((points["time"] >= blamed.onset - 1) & (sizes > least), sizes, 0)
    if not sizes.any():
        return blamed
    _, value, expected, band = points[sizes.argmax()].item()
    if _ROUNDING * abs(value - expected) > band:  # so far out that the history has lost what was expected
        return replace(blamed, observed=value)
    low = expected - band if registry.series["signed"][slot] else max(expected - band, 0.0)
    return replace(blamed, observed=value, expected=expected, low=low, high=expected + band)
