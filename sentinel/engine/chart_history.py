"""A series' recent values beside their bands, for charts, in a fixed number of bytes."""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.prefetch import prefetch
from sentinel.common.records import Record, Rows
from sentinel.common.units import MINUTE
from sentinel.detector import robust

# Two rings, a fine one and a coarse one. Each place holds one sample of its span of time.
_FINE, _COARSE = 18, 30
_FINE_SECONDS, _COARSE_SECONDS = 5.0, 20 * MINUTE
_PLACES = _FINE + _COARSE
_LONGEST_CHART = 240  # points kept with an alert

# The miss and the band are packed into two bytes each.
_PLACE = np.dtype([("time", "u4"), ("value", "f4"), ("miss", "u2"), ("band", "u2")], align=True)
_COLUMNS = ("time", "value", "expected", "band")
HISTORY = np.dtype(
    [
        ("origin", "f8"),  # values are kept relative to it, for 32 bits hold only seven digits
        ("opened", "f8", 2),  # when each ring's current place was begun
        ("worst", "f4", 2),  # how many bands out its sample is
        ("filled", "u4", 2),
        ("places", _PLACE, _PLACES),
    ],
    align=True,
)
HEAD_BYTES = HISTORY.itemsize - _PLACES * _PLACE.itemsize
POINT = np.dtype([("time", "<f8"), ("value", "<f8"), ("expected", "<f8"), ("band", "<f8")])  # NaN while learning


@kernel
def fine_span(cadence: float) -> float:
    """Seconds within which a chart must be copied, for it to keep all its detail."""
    return (_FINE - 2) * max(cadence, _FINE_SECONDS)


@kernel
def prepare(history: Record) -> None:
    """Fetch the place that `record` will most likely write."""
    prefetch(history.places, history.filled[0] % _FINE, 0, 1)


@kernel
def record(history: Record, series: Record) -> None:
    if history.filled[0] == 0:
        history.origin = series.value
    off = abs(series.value - series.expected)
    bands = off / (series.band + 1e-30) if off > series.band and series.judged else 0.0
    for ring in range(2):
        first, places, seconds = (0, _FINE, _FINE_SECONDS) if ring == 0 else (_FINE, _COARSE, _COARSE_SECONDS)
        if history.filled[ring] == 0 or abs(series.time - history.opened[ring]) >= seconds:
            history.opened[ring] = series.time
            history.filled[ring] += 1
        elif bands <= max(history.worst[ring], 1):
            continue  # a place keeps its first sample, unless a later one is further out of its band
        place = history.places[first + (history.filled[ring] - 1) % places]
        history.worst[ring] = bands
        place.time = min(max(series.time, 0), 2.0**32 - 1)
        place.value = series.value - history.origin
        place.miss = robust.pack(series.value - series.expected if series.judged else np.nan)
        place.band = robust.pack(series.band if series.judged else np.nan)


def read(history: Record) -> Rows:
    """As `POINT`s, oldest first."""
    return _in_order(_table(history)).view(POINT).ravel()


def merge(kept: bytes, history: Record) -> bytes:
    """A chart that was kept with an alert, extended to the present."""
    points = _in_order(np.concatenate([np.frombuffer(kept).reshape(-1, len(_COLUMNS)), _table(history)]))
    if len(points) > _LONGEST_CHART:
        # The onset and the end say most, so it is the middle that is thinned.
        edge = _LONGEST_CHART // 3
        points = np.concatenate([points[:edge], points[edge:-edge:2], points[-edge:]])
    return points.tobytes()


def _table(history: Record) -> Rows:
    """A column for each field of `POINT`, since numpy is many times slower with fields."""
    (fine, coarse), places = history["filled"].tolist(), history["places"]
    table = np.empty((_PLACES, len(_COLUMNS)))
    table[:, 0], table[:, 1] = places["time"], places["value"] + history["origin"]
    table[:, 2], table[:, 3] = table[:, 1] - robust.unpack_all(places["miss"]), robust.unpack_all(places["band"])
    return np.concatenate([table[: min(fine, _FINE)], table[_FINE : _FINE + min(coarse, _COARSE)]])


def _in_order(table: Rows) -> Rows:
    return table.take(np.unique(table[:, 0], return_index=True)[1], axis=0)
