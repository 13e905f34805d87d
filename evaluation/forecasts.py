"""A week ahead from the weeks before it, beside copying the last week and statsforecast's MSTL."""

import time
from dataclasses import dataclass

import numpy as np

from evaluation.recordings import Recording
from sentinel.common.units import HOUR, WEEK
from sentinel.engine.engine import Engine
from sentinel.engine.outlooks import Learned
from sentinel.engine.settings import DetectionSettings

_STRIDE = WEEK + 31 * HOUR  # so that the windows begin on all days and at all hours


@dataclass
class Window:
    """A series' past, and the week that followed."""

    past_times: np.ndarray
    past: np.ndarray
    times: np.ndarray
    actual: np.ndarray


def windows_of(recording, weeks):
    for column in recording.values.T:
        times, values = recording.times[np.isfinite(column)], column[np.isfinite(column)]
        for now in np.arange(times[0] + weeks * WEEK, times[-1] - WEEK, _STRIDE):
            first, cut, last = np.searchsorted(times, [now - weeks * WEEK, now, now + WEEK])
            if cut > first and last > cut:
                yield Window(times[first:cut], values[first:cut], times[cut:last], values[cut:last])


def sentinel(window):
    engine = Engine(DetectionSettings())
    engine.feed(Recording("entity", ("series",), window.past_times, window.past[:, None], []).batch())
    return Learned.copy_of(engine, engine.registry.find("entity", "series")).at(window.times)


def mstl(window):
    """On hourly means, with a daily and a weekly season. It needs the package statsforecast.

    Its band is one for those means, so the scatter of the samples about them is added to it.
    """
    from statsforecast.models import MSTL

    hours = ((window.past_times - window.past_times[0]) // HOUR).astype(int)
    counts = np.bincount(hours)
    known = np.flatnonzero(counts)
    means = np.interp(np.arange(len(counts)), known, np.bincount(hours, window.past)[known] / counts[known])
    coming = MSTL([24, 7 * 24]).forecast(means, h=7 * 24 + 2, level=[90])
    middles = window.past_times[0] + HOUR * (0.5 + np.arange(len(means) + len(coming["mean"])))
    scatter = np.quantile(np.abs(window.past - np.interp(window.past_times, middles[: len(means)], means)), 0.9)
    expected, high = (np.interp(window.times, middles[len(means) :], coming[part]) for part in ("mean", "hi-90"))
    reach = np.hypot(high - expected, scatter)
    return expected, expected - reach, expected + reach


def figures(method, windows):
    """The median error beside that of copying the last week, the share in the band, and CPU seconds a window."""
    method(windows[0])  # compiles
    ratios, shares, started = [], [], time.process_time()
    forecasts = [method(window) for window in windows]
    seconds = (time.process_time() - started) / len(windows)
    for window, (expected, low, high) in zip(windows, forecasts, strict=True):
        copied = np.abs(np.interp(window.times - WEEK, window.past_times, window.past) - window.actual).mean()
        ratios += [np.abs(expected - window.actual).mean() / copied] if copied else []
        shares.append(((low <= window.actual) & (window.actual <= high)).mean())
    return float(np.median(ratios)), float(np.mean(shares)), seconds


def report(recordings, weeks, with_mstl):
    windows = [window for recording in recordings for window in windows_of(recording, weeks)]
    if not windows:
        raise SystemExit(f"no series is longer than {weeks} weeks and one more")
    print(f"{len(windows)} windows of {len(recordings)} recordings, each with {weeks} weeks of history")
    for name, method in {"Sentinel": sentinel, **({"MSTL": mstl} if with_mstl else {})}.items():
        error, share, seconds = figures(method, windows)
        print(
            f"{name:10}error {error:.2f} of last week's  in the band {share:.1%}  CPU {1000 * seconds:.0f} ms a window"
        )
