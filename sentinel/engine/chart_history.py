"""A series' recent values beside their bands, for charts, in a fixed number of bytes."""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.prefetch import prefetch
from sentinel.common.records import Record, Rows, offset_of
from sentinel.common.units import MINUTE
from sentinel.detector import robust

# Two rings, a fine one and a coarse one. Each place holds one sample of its span of time.
_FINE, _COARSE = 18, 30
_FINE_SECONDS, _COARSE_SECONDS = 5.0, 20 * MINUTE
_PLACES = _FINE + _COARSE
_STRETCH_STEP = 5.0  # seconds, so that a byte spans a coarse place
_LONGEST_CHART = 240  # points kept with an alert

# The miss and the band are packed into two bytes each. So few digits serve only for what is small, so a value is kept
# relative to the origin or to zero, and what was expected relative to the value or to zero, whichever is nearer.
_VALUE_FROM_ZERO, _EXPECTED_FROM_ZERO = 0x8000, 1  # in the band's sign, and in the miss's last bit
_FAR_FROM_ORIGIN = 1e4  # bands
_PLACE = np.dtype([("time", "u4"), ("value", "f4"), ("miss", "u2"), ("band", "u2")], align=True)
_COLUMNS = ("time", "value", "expected", "band")
HISTORY = np.dtype(
    [
        ("origin", "f8"),  # near the usual value, for 32 bits hold only seven digits
        ("opened", "f8", 2),  # when each ring's current place was begun
        ("worst", "f4", 2),  # how many bands out its sample is
        ("filled", "u4", 2),
        # A stretch is the time for which the series stays out of its band, on one side and within one coarse place.
        ("stretch_start", "u2"),  # of the present one, in seconds into that place
        ("side", "i1"),  # 1 above the band, -1 below it, else 0
        ("places", _PLACE, _PLACES),
        ("stretches", "u1", (_COARSE, 2)),  # how far that of each coarse sample reaches back and forward
    ],
    align=True,
)
HEAD_BYTES = offset_of(HISTORY, "places")
POINT = np.dtype([("time", "<f8"), ("value", "<f8"), ("expected", "<f8"), ("band", "<f8")])  # NaN while learning
DETAIL = np.dtype([*POINT.descr, ("is_rate", "?")], align=True)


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
            if ring == 1:
                _open_coarse_place(history, series)
        elif bands <= max(history.worst[ring], 1):
            continue  # a place keeps its first sample, unless a later one is further out of its band
        place = history.places[first + (history.filled[ring] - 1) % places]
        history.worst[ring] = bands
        place.time = min(max(series.time, 0), 2.0**32 - 1)
        from_zero = abs(series.expected) < off
        miss = -series.expected if from_zero else series.value - series.expected
        place.miss = robust.pack(miss if series.judged else np.nan) & ~_EXPECTED_FROM_ZERO | from_zero
        place.band = robust.pack(series.band if series.judged else np.nan)
        _put_value(place, series.value, history.origin)
    if bands > 0:
        _extend_stretch(history, series)
    else:
        history.side = 0


@kernel
def _open_coarse_place(history: Record, series: Record) -> None:
    history.stretches[(history.filled[1] - 1) % _COARSE] = history.side = 0
    if series.judged and abs(series.expected - history.origin) > _FAR_FROM_ORIGIN * series.band:
        _move_origin(history, series.expected)


@kernel
def _extend_stretch(history: Record, series: Record) -> None:
    at, side = (history.filled[1] - 1) % _COARSE, 1 if series.value > series.expected else -1
    opened = np.floor(history.opened[1])
    now, kept = np.floor(series.time) - opened, history.places[_FINE + at].time - opened
    if side != history.side:
        history.side, history.stretch_start = side, max(now, 0)
    if history.stretch_start <= kept <= now:
        history.stretches[at, 0] = round((kept - history.stretch_start) / _STRETCH_STEP)
        history.stretches[at, 1] = round((now - kept) / _STRETCH_STEP)


@kernel
def _put_value(place: Record, value: float, origin: float) -> None:
    from_zero = abs(value) < abs(value - origin)
    place.value = value - origin * (not from_zero)
    place.band = place.band & ~_VALUE_FROM_ZERO | _VALUE_FROM_ZERO * from_zero


@kernel
def _move_origin(history: Record, origin: float) -> None:
    for at in range(_PLACES):
        place = history.places[at]
        _put_value(place, place.value + history.origin * (place.band < _VALUE_FROM_ZERO), origin)
    history.origin = origin


def pack_bands(places: Rows, misses: Rows, bands: Rows) -> None:
    """Into places whose values are all relative to the origin."""
    places["miss"] = robust.pack_all(misses) | _EXPECTED_FROM_ZERO
    places["miss"] ^= _EXPECTED_FROM_ZERO
    places["band"] = robust.pack_all(np.abs(bands))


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


def read_stretches(histories: Rows) -> tuple[Rows, Rows]:
    """For each history a table of all its places in no order, timed by the start of their stretches; and the ends.

    A place that is not filled has no time. Stretches are cut off where the fine ring begins, which holds the samples.
    """
    tables, filled, reach = _decoded(histories), histories["filled"], _STRETCH_STEP * histories["stretches"]
    starts = tables[..., 0]
    starts[:, :_FINE][np.arange(_FINE) >= filled[:, :1]] = np.nan
    starts[:, _FINE:][np.arange(_COARSE) >= filled[:, 1:]] = np.nan
    ends, fine_start = starts.copy(), np.fmin.reduce(starts[:, :_FINE], axis=1, keepdims=True)
    starts[:, _FINE:] -= reach[..., 0]
    ends[:, _FINE:] = np.minimum(ends[:, _FINE:] + reach[..., 1], fine_start - 1)
    return tables, ends


def _table(history: Record) -> Rows:
    (fine, coarse), table = history["filled"].tolist(), _decoded(history)
    return np.concatenate([table[: min(fine, _FINE)], table[_FINE : _FINE + min(coarse, _COARSE)]])


def _decoded(history: Record) -> Rows:
    """Of one history or many. A column for each field of `POINT`, since numpy is many times slower with fields."""
    places, origin = history["places"], np.asarray(history["origin"])[..., None]
    table = np.empty((*places.shape, len(_COLUMNS)))
    miss, band = places["miss"], places["band"]
    from_zero = miss & _EXPECTED_FROM_ZERO
    table[..., 0], table[..., 1] = places["time"], places["value"] + origin * (band < _VALUE_FROM_ZERO)
    table[..., 2] = table[..., 1] * (from_zero == 0) - robust.unpack_all(miss ^ from_zero)
    table[..., 3] = np.abs(robust.unpack_all(band))
    return table


def _in_order(table: Rows) -> Rows:
    return table.take(np.unique(table[:, 0], return_index=True)[1], axis=0)
