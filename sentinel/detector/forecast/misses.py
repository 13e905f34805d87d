"""What the regressors leave of a series' hourly means says how long a departure lasts, and how wide a band must be."""

import math

import numpy as np

from sentinel.detector.forecast.levels import Floats, median, medians

LATEST_HOURS = 6  # that tell of the present departure
_LAGS = (1, 6, 24, 72)  # hours
_FORGOTTEN_AFTER = 21 * 24
_FEWEST_PAIRS, _FEWEST_DAYS = 12, 5
_SHARE = 0.9  # of the misses, which set their spread, so that a few incidents do not
NORMAL_REACH = 1.645  # deviations that hold that share
# These two were fitted, so that the band holds nine samples in ten of real series.
_UNSEEN = 1.25  # the regressors were made from these very hours, and so miss others by more
_WANDER = 1.0  # the share of their variance by which the level moves on in as long again as the history lasts


class Misses:
    def __init__(self, misses: Floats, least: float) -> None:
        """`misses` are as the hours of `levels`. Their standard deviation is taken to be `least` or more."""
        known = np.flatnonzero(~np.isnan(misses))
        self._hours = int(len(misses) - known[0]) if len(known) else 1
        self._deviation = max(np.quantile(np.abs(misses[known]), _SHARE) / NORMAL_REACH if len(known) else 0.0, least)
        self._misses = np.clip(misses, -3 * self._deviation, 3 * self._deviation)
        self._correlations = np.minimum.accumulate([self._correlation(lag) for lag in _LAGS])

    def lasting(self, leads: Floats) -> Floats:
        """The share of a departure that is left after so many hours."""
        shares: Floats = np.interp(leads, (0, *_LAGS, _FORGOTTEN_AFTER), (1, *self._correlations, 0))
        return shares

    def departure(self, leads: Floats) -> Floats:
        """What is left of the latest one. The further ahead, the more hours have a say in what that was."""
        latest = [np.nan_to_num(median(self._misses[-hours:])) for hours in (1, LATEST_HOURS)]
        left: Floats = np.interp(leads, (1, LATEST_HOURS), latest) * self.lasting(leads)
        return left

    def deviation(self, leads: Floats) -> Floats:
        """Of an hour's mean."""
        wander = _WANDER * self._correlations[1] * leads / self._hours
        deviations: Floats = _UNSEEN * self._deviation * np.sqrt(1 - self.lasting(leads) ** 2 + wander)
        return deviations

    def by_hour_of_day(self) -> Floats:
        """Factors around 1 for the next 24 hours. Two weeks tell them only roughly, so they are half believed."""
        sizes = medians(np.abs(self._misses).reshape(-1, 24).T)
        if self._hours < _FEWEST_DAYS * 24 or not np.nansum(sizes) > 0:
            return np.ones(24)
        sizes = np.nan_to_num(sizes / np.nanmean(sizes), nan=1.0)
        factors: Floats = (2 + sizes + (np.roll(sizes, 1) + np.roll(sizes, -1)) / 2) / 4
        return factors

    def _correlation(self, lag: int) -> float:
        pairs = np.column_stack([self._misses[lag:], self._misses[:-lag]])
        pairs = pairs[~np.isnan(pairs).any(axis=1)]
        if len(pairs) < _FEWEST_PAIRS or not pairs.any():
            return math.pow(0.5, math.sqrt(lag)) * (self._hours < 24)  # too young to tell, or of a slow pace
        return max(float(2 * pairs.prod(axis=1).sum() / (pairs**2).sum()), 0.0)
