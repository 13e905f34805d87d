"""Carries what a series had learned in state format 1 over to today's models.

That format kept a level, a trend, and knots for each half hour of the day and each hour of the week. They are played
out into the two weeks of history that they describe. Its scales were near the records of the residuals, so the new
ones start wide and narrow as they learn.
"""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Rows
from sentinel.common.units import HOUR
from sentinel.detector import robust
from sentinel.detector.evidence import residuals
from sentinel.detector.forecast import history
from sentinel.detector.parameters import Parameters

_LEVEL, _TREND, _DAILY, _WEEKLY = range(4)
_VIEWS = [2, 0, 1, 3]  # format 1's numbers of the leap, the miss, its average and the excursion
_RECORD_IN_PEAKS = 1.5  # about, for Gaussian noise; heavier tails only make the start more careful
_HIGHEST = 1.3  # a scale fell short of the true record by about this where the tail is heavy
_BLOCKS = 24  # that the scales count as having seen, so that they still adapt within days


def upgrade(series: Rows, old: Rows, profiles: Rows, models: Rows, histories: Rows) -> None:
    """Fill blank `models` and `histories`. `series` is of today's type, the other two are as stored."""
    p, season, normal = Parameters(), old["season"], old["residuals"]
    hour = season["slot"] // 2
    hours = hour[:, None] - np.arange(history.HOURS, 0, -1)
    age = np.clip((series["time"] - old["born"]) // HOUR, 0, history.HOURS).astype(int) * (profiles["slots"] > 1)
    known = (hours >= (hour - age)[:, None]) & old["begun"][:, None]
    low, mean, high = _played_out(season, profiles, hours, normal["reach"][:, 0])

    level = np.where(known.any(axis=1), _quantile(mean[:, -72:], known[:, -72:], 0.5), season["start"][:, _LEVEL])
    histories["origin"] = level
    _write_all(histories, hours.astype(np.int64), mean, high, low, known)

    usual = models["regressors"]
    usual["level"], usual["level_hour"], usual["hours"] = level, hour - np.minimum(age, 72) / 2, age
    usual["slope"] = 2 * profiles["slope"] * season["trust"][:, _TREND]
    usual["high"], usual["low"] = _quantile(high, known, p.usual_quantile), _quantile(low, known, 1 - p.usual_quantile)
    usual["error"], usual["usual_miss"] = profiles["error"][:, _TREND:], np.sqrt(normal["variance"])
    models["first_values"], models["level"] = 3 * old["begun"], level
    models["forecast"]["centre"], models["forecast"]["hour"] = level, hour - 1  # so that the next value lays it out
    models["summary"]["count"] = age > 0  # and takes that hour as it was expected
    for field in ("mean", "period_low", "period_high", "held_low", "held_high"):
        models["summary"][field] = usual["predicted"].T[:] = mean[:, -1]
    models["forecast"]["centre"] = np.where(age > 0, mean[:, -1], level)
    models["paging"]["upper"], models["paging"]["lower"] = np.inf, -np.inf
    # What was paging goes on doing so.
    models["paging"]["is_sustained"], models["paging"]["level"] = series["urgent"], series["value"]
    models["paging"]["seconds"] = p.outside_seconds * series["urgent"]
    models["coordinates"]["centres"] = old["coordinates"]["centres"]
    _upgrade_scales(series, normal, models)


@kernel
def _write_all(histories: Rows, hours: Rows, mean: Rows, high: Rows, low: Rows, known: Rows) -> None:
    for row in range(len(histories)):
        for at in range(history.HOURS):
            kind = history.SOUND if known[row, at] else history.UNKNOWN
            history.write(histories[row], hours[row, at], mean[row, at], high[row, at], low[row, at], kind)


def _played_out(season: Rows, profiles: Rows, hours: Rows, record: Rows) -> tuple[Rows, Rows, Rows]:
    """The low, the mean and the high of each hour, by the regressors as they were trusted."""

    def knots(name: str, at: Rows) -> Rows:
        return np.take_along_axis(profiles[name], at % profiles[name].shape[1], axis=1)

    offset, trust = profiles["offset"][:, :, None], season["trust"][:, :, None]
    level = season["start"][:, _LEVEL, None]
    weeks = [
        np.where(knots("weekly_visits", at), offset[:, _WEEKLY] + knots("weekly", at), np.nan)
        for at in (hours, hours + 1)
    ]
    expected, days = [], []
    for half in range(3):
        slot = 2 * hours + half
        daily = np.where(knots("daily_visits", slot), offset[:, _DAILY] + knots("daily", slot), level)
        weekly = weeks[0] + (weeks[1] - weeks[0]) * half / 2
        trend = offset[:, _TREND] + profiles["slope"][:, None] * (slot - season["slot"][:, None])
        regressors = level + 0 * daily, trend, daily, np.where(np.isnan(weekly), daily, weekly)
        # As leads over the level, since the trusts sum to 1 only in seven digits.
        expected.append(level + sum(trust[:, at] * (one - level) for at, one in enumerate(regressors)))
        days.append(knots("spread", slot) / np.maximum(profiles["mean_spread"], 1e-30)[:, None])
    # Where the residuals were far wider than usual, a job was too brief for the knots.
    spread = np.max(days, axis=0)
    job = np.where(spread > 2, spread * record[:, None], 0)
    mean = (expected[0] + 2 * expected[1] + expected[2]) / 4
    # Where the weekly knots turn sharply, they have smoothed a step.
    bend = np.nan_to_num(np.abs(knots("weekly", hours - 1) - 2 * knots("weekly", hours) + knots("weekly", hours + 1)))
    step = (
        4
        * np.maximum(bend - 3 * profiles["usual_bend"][:, None], 0)
        * trust[:, _WEEKLY]
        * (knots("weekly_visits", hours + 1) > 0)
    )
    return np.min(expected, axis=0), mean, np.max(expected, axis=0) + np.maximum(job, step)


def _quantile(values: Rows, known: Rows, share: float) -> Rows:
    ordered = np.sort(np.where(known, values, np.inf), axis=1)
    rank = np.rint(share * np.maximum(known.sum(axis=1) - 1, 0)).astype(int)
    return np.where(known.any(axis=1), ordered[np.arange(len(values)), rank], values[:, -1])


def _upgrade_scales(series: Rows, old: Rows, models: Rows) -> None:
    normal, scales, records = models["residuals"], models["tails"], old["reach"][:, _VIEWS]
    leap = np.maximum(records[:, residuals.LEAP], np.sqrt(old["variance"]) * (old["blocks"] == 0))
    # From what was expected, so that trouble which is under way is seen as a leap.
    normal["previous"] = normal["recent_value"] = series["expected"]
    normal["mean"], normal["variance"], normal["quantum"], normal["hour_gain"] = (
        old["mean"],
        old["variance"],
        old["quantum"],
        1,
    )
    normal["gain"] = 1
    deviation = np.minimum(leap / 3.5, 1.2 * np.sqrt(old["variance"]))  # or a heavy tail would pass for a light one
    normal["leap_variance"], normal["noise"], normal["usual_noise"] = deviation**2, leap / 5, 0.7 * deviation
    normal["rounding"] = 1e-14 * abs(series["expected"]) + 1e-20
    normal["samples"] = old["samples"]
    normal["is_fractional"], normal["motion"] = (
        series["reading"] % 1 != 0,
        old["steps"] / np.clip(old["samples"], 1, 255),
    )
    scales["typical"], scales["blocks"] = records / _RECORD_IN_PEAKS, np.minimum(old["blocks"], _BLOCKS)
    scales["highest"][:, :, :3] = robust.pack_all(_HIGHEST * records[:, : scales["highest"].shape[1], None])
    scales["block_start"] = series["time"]
