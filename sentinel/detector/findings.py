"""What was seen in a series that is to blame, for an alert to put into words."""

from typing import NamedTuple

from sentinel.common.findings import Finding
from sentinel.common.records import NOBODY, Record

DRIFT, FROZEN, ABSENT = range(1, 4)  # a series' `standing`: findings that last, whatever its latest value
_SPELLS: dict[int, Finding] = {FROZEN: "frozen", ABSENT: "absent"}
_LEAP = 0  # among the residuals


class Seen(NamedTuple):
    finding: Finding
    expected: float
    band: float  # the usual distance from that
    sibling: int = NOBODY
    per_day: float | None = None
    seconds: float | None = None


def describe(series: Record, model: Record) -> Seen:
    value, expected, band = (float(series[field]) for field in ("value", "expected", "band"))
    if not series["urgent"] and (spell := _SPELLS.get(int(series["standing"]))):
        return Seen(spell, expected, band, seconds=float(model[spell]["seconds"]))
    if series["standing"] == DRIFT and not series["urgent"]:
        return Seen("drift", expected, band, per_day=float(model["drift"]["per_day"]))
    if not model["paging"]["lower"] <= value <= model["paging"]["upper"]:
        bound = model["paging"]["lower" if value < expected else "upper"]
        return Seen("deviation", expected, min(band, abs(expected - float(bound))))
    if abs(value - expected) > band:
        return Seen("deviation", expected, band)
    # Time has no quarrel with it, so say what had.
    by_sibling, by_mode = model["sibling"]["relation"], model["coordinates"]["relation"]
    relation = by_sibling if by_sibling["excess"] >= by_mode["excess"] else by_mode
    if relation["excess"] > 1:
        expected, band = value - float(relation["residual"]), float(relation["scale"])
        if relation is by_sibling:
            return Seen("sibling", expected, band, sibling=int(model["sibling"]["slot"]) - 1)
        return Seen("mode", expected, band)
    leap, usual = (
        float(size[_LEAP] / model["residuals"]["gain"])
        for size in (model["residuals"]["latest"], model["tails"]["typical"])
    )
    return Seen("leap", value - leap, 1.5 * usual) if abs(leap) > 1.5 * usual else Seen("deviation", expected, band)


def was_accepted(model: Record, finding: Finding, since: float) -> bool:
    """Whether what was found still holds, and has been taken for normal."""
    if finding in ("frozen", "absent"):
        return bool(model[finding]["seconds"] > model[finding]["longest"])
    return bool(model["accepted_at"] > since and model["regressors"]["shift"]) or bool(
        finding == "drift" and model["drift"]["per_day"]
    )
