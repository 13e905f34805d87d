"""The entities whose values are refused for their time, as the API shows them."""

import msgspec
import numpy as np

from sentinel.engine.intake import Fate
from sentinel.engine.registry.registry import Registry


class Untimely(msgspec.Struct):
    entity: str
    values: int
    series: str  # that has lost most; the rest is of this one
    reason: str
    time: float | None  # of a refused value, while none has been taken since
    latest_taken: float


def most_untimely(registry: Registry, limit: int) -> list[Untimely]:
    slots = np.flatnonzero(registry.series["untimely"])
    owners, counts = registry.series["entity"][slots], registry.series["untimely"][slots]
    totals, found = np.bincount(owners, counts), []
    for row in np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), limit)].tolist():
        slot = int(slots[np.argmax(counts * (owners == row))])
        series = registry.series[slot]
        found.append(
            Untimely(
                entity=registry.entity_table.name(row),
                values=int(totals[row]),
                series=registry.series_table.name(slot),
                reason=Fate(series["untimely_fate"]).name.lower(),
                time=float(series["doubted_time"]) or None,
                latest_taken=float(series["time"]),
            )
        )
    return found
