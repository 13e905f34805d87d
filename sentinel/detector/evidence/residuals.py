"""Four residuals of a value, each of which shows another kind of trouble, and the scales that they are held to."""

import math

import numpy as np

from sentinel.common.kernel import flushed, kernel
from sentinel.common.records import Record
from sentinel.common.units import DAY, HOUR
from sentinel.detector import robust
from sentinel.detector.evidence import gaussian, tails
from sentinel.detector.forecast import history, regressors

# From the last few values; from the forecast; the average of that; and from the series' level.
LEAP, MISS, LASTING, EXCURSION = range(4)
COUNT = 4
TAILS = tails.record_type(COUNT, ranked=2)
_BAND = 4.0  # deviations

RESIDUALS = np.dtype(
    [
        ("previous", "f8"),  # the value last learned
        ("recent_value", "f8"),
        ("recent_deviation", "f8"),  # from the forecast's line
        ("deviation", "f8"),  # of the latest value
        ("leap_variance", "f8"),
        ("mean", "f8"),  # these two are the Gaussian over the misses
        ("variance", "f8"),
        ("latest", "f4", COUNT),
        ("lasting", "f4"),
        ("noise", "f4"),  # the mean size of the latest leaps
        ("usual_noise", "f4"),  # the same over days
        ("quantum", "f4"),  # the least step that the value has made
        ("rounding", "f4"),  # the least that its level's digits can show
        ("growth", "f4"),  # a sample, of a series that follows its trend
        ("motion", "f4"),  # the share of samples that differ from the one before
        ("idleness", "f4"),  # the share that are zero
        ("hour_gain", "f4"),  # under 1 in hours when the series usually jumps
        ("gain", "f4"),  # the same, or less while a brief job is due
        ("leap_rate", "f4"),
        ("lasting_rate", "f4"),
        ("variance_rate", "f4"),
        ("samples", "u4"),
        ("is_fractional", "?"),
    ],
    align=True,
)


@kernel
def begin(model: Record, value: float, noise: float) -> None:
    model.previous = model.recent_value = value
    model.noise, model.leap_variance, model.hour_gain = noise, noise * noise, 1


@kernel
def keep_pace(model: Record, cadence: float, level: float, p: Record) -> None:
    """The averages span so many samples, but few where those are hours apart."""
    model.rounding = 1e-14 * abs(level) + 1e-20
    model.leap_rate = min(max(cadence / HOUR, 1 / p.leap_samples), 0.7)
    model.lasting_rate = min(max(cadence / (4 * HOUR), 1 / p.lasting_samples), 0.35)
    model.variance_rate = min(cadence / (history.DAYS * DAY), 1e-3)  # long enough to remember rare spikes


@kernel
def note_reading(model: Record, reading: float, unit: float) -> None:
    """Whole numbers move by ones, even if they have only ever jumped by hundreds. `unit` is a one, as a value."""
    if not model.is_fractional:
        model.is_fractional = reading != np.floor(reading)
        model.quantum = 0 if model.is_fractional else unit


@kernel
def resolution(model: Record) -> float:
    """Differences under this mean nothing, so that two errors after one are no record."""
    return float(model.quantum / 3 + model.rounding)


@kernel
def band(model: Record) -> float:
    """The usual distance from the expected value."""
    return float(_BAND * math.sqrt(model.variance) / model.gain)


@kernel
def measure(
    model: Record, typical: Record, forecast: Record, value: float, deviation: float, level: float, p: Record
) -> None:
    """Set the residuals of a value, and learn nothing."""
    # Neither the forecast's own steps nor those that it foresaw are leaps, and nor is a return from an accepted level.
    miss, before = regressors.beyond(forecast, deviation), model.recent_deviation
    before = regressors.beyond(forecast, before) if abs(deviation) < abs(before) / 2 else before
    leap = robust.agreed(value - model.recent_value, deviation - before)
    model.deviation, model.latest[LEAP], model.latest[MISS] = deviation, leap * model.gain, miss * model.gain
    limit = p.outlier / 2 * typical[MISS] + model.quantum
    model.latest[LASTING] = (
        model.lasting + (robust.clip(miss * model.gain**2, limit) - model.lasting) * model.lasting_rate
    )
    model.latest[EXCURSION] = value - level


@kernel
def follow(model: Record, value: float, p: Record) -> None:
    """Keep the averages up to date. They tell of the present, and are no part of what is normal."""
    # Garbage would take dozens of samples to fade from an average.
    is_wild = abs(value - model.recent_value) > p.wild_deviations * (math.sqrt(model.leap_variance) + model.quantum)
    rate = 1.0 if is_wild else model.leap_rate
    model.recent_value = flushed(model.recent_value + (value - model.recent_value) * rate + model.growth)
    model.recent_deviation = flushed(model.recent_deviation + (model.deviation - model.recent_deviation) * rate)
    model.previous, model.lasting = value, flushed(model.latest[LASTING])


@kernel
def learn(model: Record, scales: Record, value: float, is_out: bool, p: Record) -> None:
    """Learn the residuals that were last measured."""
    model.samples = min(model.samples + 1, 1 << 31)
    young, step = 1 / model.samples, abs(value - model.previous)
    if model.is_fractional and step > 0 and (step < model.quantum or model.quantum == 0):
        model.quantum = step
    rate, quantum, leap = max(young, model.variance_rate), np.float64(model.quantum), np.float64(model.latest[LEAP])
    model.motion = flushed(model.motion + ((step > 0) - model.motion) * max(young, 10 * model.variance_rate))
    model.idleness = flushed(model.idleness + ((value == 0 and not is_out) - model.idleness) * rate)
    most = min(p.wild_deviations**2, 4 + model.samples / 2) * (model.leap_variance + quantum * quantum * young)
    usual = np.float64(scales.typical[LEAP]) * (scales.blocks > 1)  # for a series that began with hardly any noise
    model.leap_variance += (min(leap * leap, max(most, usual * usual)) - model.leap_variance) * rate
    size = (
        model.noise if is_out else min(abs(leap), max(p.outlier * model.noise + quantum, usual))
    )  # an outage must not widen its bounds
    model.noise = flushed(model.noise + (size - model.noise) * max(young, 1 / p.noise_samples))
    model.usual_noise = flushed(model.usual_noise + (size - model.usual_noise) * max(young, 7 * model.variance_rate))
    limit = 2 * (scales.typical[MISS] if scales.blocks > 1 else p.outlier * model.noise) + quantum
    miss = robust.clip(model.latest[MISS], limit)
    model.mean, model.variance = gaussian.learn(model.mean, model.variance, miss, max(young, 7 * model.variance_rate))
    scales.in_block += 1
    # Where the forecast's doubt covers most misses, the noise still says how large they would be.
    scales.peak[MISS] = max(scales.peak[MISS], 0.7 * abs(leap))
    scales.peak[LASTING] = max(scales.peak[LASTING], 0.1 * abs(leap))
    for residual in range(COUNT):
        scales.peak[residual] = max(scales.peak[residual], abs(model.latest[residual]))
