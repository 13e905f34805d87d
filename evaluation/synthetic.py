"""Made-up entities to train on, for what the real sets lack: healthy series of many kinds, young ones, bad pasts,
slow trouble and broken relations. Their labels follow from how they were made.
"""

from dataclasses import dataclass

import numpy as np

from evaluation.metrics import SLACK, spans_of
from evaluation.recordings import Recording
from sentinel.common.units import DAY, HOUR, MINUTE, WEEK

_FIRST_MONDAY = 1_704_067_200


class Clock:
    def __init__(self, random, step, days):
        self.random, self.step = random, step
        self.age = np.arange(0, days * DAY, step, dtype=float)
        self.t = self.age + step * random.integers(WEEK // step)

    def normal(self):
        return self.random.standard_normal(len(self.t))

    def log_uniform(self, low, high):
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def wander(self, hours=1.0):
        """With a deviation of about 1, by no clock."""
        knots = np.arange(0, self.age[-1] + 2 * hours * HOUR, hours * HOUR)
        return np.interp(self.age, knots, self.random.standard_normal(len(knots)))

    def every(self, period, seconds):
        return (self.t - self.step * self.random.integers(period // self.step)) % period < max(seconds, self.step)

    def during(self, start, seconds):
        return (self.age >= start) & (self.age < start + max(seconds, self.step))

    def load(self):
        """Around 1, with days and often with weekends."""
        random, hour = self.random, self.t % DAY / HOUR
        wave, swing = np.cos(2 * np.pi * (hour / 24 - random.random())), random.uniform(0.1, 0.7)
        shape = random.choice([wave, 2 * np.exp(2 * (wave - 1)) - 1, np.where(abs(hour - 13) < 5, 1, -0.7)])
        weekend = np.where(self.t // DAY % 7 >= 5, min(random.uniform(0.35, 1.5), 1), 1)
        return (1 + swing * shape) * weekend * (1 + random.choice([0, 0.02, 0.04]) * self.wander())


@dataclass
class Healthy:
    values: np.ndarray
    noise: np.ndarray  # the part that nothing could foresee

    @property
    def deviation(self):
        return float(np.std(self.noise))

    @property
    def reach(self):
        return float(np.abs(self.noise).max())


def _with_noise(clock, curve, share=None):
    noise = (share or clock.log_uniform(0.005, 0.1)) * clock.normal()
    return Healthy(curve + noise, noise)


def steady(clock, _):
    return _with_noise(clock, 1)


def seasonal(clock, load):
    noise = clock.log_uniform(0.005, 0.1) * clock.normal() * clock.random.choice([load, 1 + 0 * load])
    return Healthy(load + noise, noise + np.std(np.diff(load[:: max(int(HOUR / clock.step), 1)])) / 8 * clock.normal())


def wandering(clock, _):
    walk = 0.1 * clock.wander(clock.log_uniform(0.5, 6))
    healthy = _with_noise(clock, 1 + walk, clock.log_uniform(0.005, 0.05))
    return Healthy(healthy.values, healthy.values - 1)


def skewed(clock, _):
    random = clock.random
    values = (
        np.exp(random.uniform(0.3, 0.9) * clock.normal())
        if random.random() < 0.8
        else random.exponential(1, len(clock.t))
    )
    if random.random() < 0.2:  # lone spikes of any size
        values = np.exp(0.2 * clock.normal()) * (
            1 + (random.random(len(values)) < 0.01) * random.pareto(2.5, len(values))
        )
    return Healthy(values, values - np.median(values))


def smoothed(clock, load):
    """Skewed, and averaged over some samples by whoever reports it, as a load average is."""
    random, rows = clock.random, len(clock.t)
    level, window = random.choice([load, 1 + 0 * load]), random.uniform(0.4, 0.9) ** np.arange(40)
    noise = np.convolve(random.gamma(shape := clock.log_uniform(0.5, 5), 1 / shape, rows + 39), window, "valid")
    return Healthy(level * noise / window.sum(), level * (noise / window.sum() - 1))


def cyclic(clock, _):
    """A heap that is collected, or a thermostat: a ramp, a wave or a switch that comes round by no clock."""
    random = clock.random
    period = max(clock.log_uniform(5 * MINUTE, 4 * HOUR), 5 * clock.step)
    phase = np.cumsum(np.exp(random.uniform(0, 0.2) * clock.wander()) * clock.step / period) % 1
    shape = random.choice([phase, phase, abs(2 * phase - 1), phase < random.uniform(0.2, 0.8)])
    values = 1 + clock.log_uniform(0.1, 2) * (shape + clock.log_uniform(0.003, 0.05) * clock.normal())
    return Healthy(values, values - np.median(values))


def counts(clock, _):
    values = clock.random.poisson(clock.log_uniform(0.0005, 20), len(clock.t)).astype(float)
    return Healthy(values, np.maximum(abs(values - values.mean()), 0.7))


def constant(clock, _):
    return Healthy(np.full(len(clock.t), float(clock.random.integers(2) * 8)), np.full(len(clock.t), 0.6))


def growing(clock, _):
    return _with_noise(clock, 1 + clock.log_uniform(0.003, 0.1) * clock.age / DAY, clock.log_uniform(0.0005, 0.01))


def rounded(clock, load):
    values = np.round(20 + clock.random.integers(2) * 3 * load + (noise := clock.log_uniform(0.2, 3) * clock.normal()))
    return Healthy(values, np.maximum(abs(noise), 0.7))


def with_job(clock, load):
    """Nightly or weekly. It may alert until it has been seen twice."""
    base, period = clock.random.choice([steady, seasonal])(clock, load), clock.random.choice([DAY, DAY, WEEK])
    job = clock.every(period, clock.log_uniform(1 if period == DAY else 15, 120) * MINUTE)
    clock.unjudged |= _lengthened(job, clock) & (clock.age < 2.1 * period)
    return Healthy(base.values + job * base.deviation * clock.log_uniform(4, 200), base.noise)


def bursty(clock, load):
    """Bursts of every size and length that die away, as in mentions of a name or a disk's writes."""
    random, rows = clock.random, len(clock.t)
    begins = random.random(rows) < clock.log_uniform(0.002, 0.03)
    sizes = begins * np.exp(random.uniform(0.7, 1.2) * clock.normal()) * clock.log_uniform(0.5, 5)
    bursts = np.convolve(sizes, random.uniform(0.3, 0.85) ** np.arange(30))[:rows]
    values = (random.choice([load, 1 + 0 * load]) + bursts) * np.exp(random.uniform(0.1, 0.5) * clock.normal())
    return _with_unjudged_records(clock, np.round(5 * values) if random.random() < 0.5 else values)


def on_and_off(clock, _):
    """Idle, and now and then at work for some samples, by no clock."""
    random, rows = clock.random, len(clock.t)
    busy = np.convolve(random.random(rows) < clock.log_uniform(0.003, 0.03), np.ones(random.integers(1, 4)))[:rows] > 0
    idle = random.choice([0, 1]) * (1 + 0.1 * clock.normal())
    return _with_unjudged_records(clock, idle + busy * clock.log_uniform(2, 100) * random.uniform(0.4, 1, rows))


def _with_unjudged_records(clock, values):
    """A clear record may well alert, though it is the series' nature."""
    clock.unjudged[1:] |= _lengthened(values[1:] > 1.3 * np.maximum.accumulate(values)[:-1], clock, 0)
    return Healthy(values, values - np.median(values))


KINDS = [
    steady,
    *[seasonal] * 4,
    *[wandering] * 3,
    *[skewed] * 5,
    *[smoothed] * 2,
    *[cyclic] * 2,
    counts,
    constant,
    growing,
    rounded,
    with_job,
    *[bursty] * 2,
    on_and_off,
]


def _lengthened(mask, clock, seconds=2 * HOUR):
    rows = max(int(seconds / clock.step), 3)
    total = np.cumsum(np.r_[np.zeros(rows), mask])
    return total[rows:] > total[:-rows]


def random_rows(clock):
    return max(clock.log_uniform(1, 12) * MINUTE, clock.random.integers(1, 3) * clock.step)


def spike(clock, start, healthy):
    least = 1.9 if healthy.reach < 5 * healthy.deviation else 3.5  # a light tail leaves no doubt sooner
    return clock.during(start, random_rows(clock)) * healthy.reach * clock.log_uniform(least, 4 * least)


def shift(clock, start, healthy):
    seconds = max(clock.log_uniform(20, 300) * MINUTE, 3 * clock.step)
    return clock.during(start, seconds) * max(7 * healthy.deviation, healthy.reach * 1.2) * clock.log_uniform(1, 8)


def leak(clock, start, healthy):
    seconds = clock.random.uniform(3, 14) * HOUR
    return clock.during(start, seconds) * (clock.age - start) / seconds * healthy.reach * clock.log_uniform(2, 6)


def entity(seed, step, width, days, faults_a_week):
    random = np.random.default_rng(seed)
    clock = Clock(random, step, days)
    clock.unjudged, load = np.zeros(len(clock.t), bool), clock.load()
    palette = random.choice(KINDS, random.integers(1, 8))
    kinds = random.choice(palette, width)
    series = [kind(clock, load) for kind in kinds]
    values, broken = np.column_stack([one.values for one in series]), np.zeros(len(clock.t), bool)
    # The first day and the first weekend cannot be foreseen, where they bring something sudden.
    sudden = np.abs(np.diff(load, prepend=load[0])) > 0.1
    is_new = (clock.age < DAY + HOUR) | (
        (clock.age < WEEK + 2 * DAY) & (np.ptp(load.reshape(-1)) > 0) & _is_first_weekend(clock, load)
    )
    clock.unjudged |= _lengthened(sudden & (clock.age < 2 * DAY), clock) | (is_new & (clock.age > DAY / 2))
    if random.random() < 0.3:
        garbage = clock.during(random.uniform(0, days / 3) * DAY, clock.log_uniform(0.02, 7) * HOUR)
        values[garbage, random.integers(width)] = random.choice([0, 4e9, 5 * values[:, 0].mean()])
        clock.unjudged |= _lengthened(garbage, clock) | np.roll(_lengthened(garbage, clock), int(DAY / step))
    habit, column = spike, random.integers(width)
    repeats = random.random() < 0.3 and series[column].reach < 6 * series[column].deviation
    for start in (
        np.sort(random.uniform(min(days / 4, 1.2), days - 0.6, random.poisson(faults_a_week * days / 7))) * DAY
    ):
        if (_lengthened(broken | clock.unjudged, clock, 6 * HOUR) & clock.during(start, HOUR)).any():
            continue
        fault = habit if repeats else random.choice([spike, shift, leak])
        struck = [column] if repeats else random.choice(width, random.choice([1, 1 + random.integers(width)]), False)
        sign, state = random.choice([1, 1, -1]), random.integers(1 << 30)
        for one in struck:
            clock.random = np.random.default_rng(state)  # the same span in each
            added = fault(clock, start, series[one]) * (1.5 if repeats else 1) / min(len(struck), 30) ** 0.3
            values[:, one] += (sign if values[:, one].min() > 0 and series[one].reach < 0.4 else 1) * added
            span = added != 0
            clock.unjudged |= _lengthened(span, clock)
            # It is the leak that must be caught, and not its sudden end.
            broken |= span & np.roll(span, -SLACK - 1) if fault is leak else span
        clock.random = random
    return _recording(f"{kinds[0].__name__ if width == 1 else 'mixed'}-{seed[1]}", clock, values, broken)


def _is_first_weekend(clock, load):
    weekend = clock.t // DAY % 7 >= 5
    differs = weekend.any() and not weekend.all() and abs(load[weekend].mean() / load[~weekend].mean() - 1) > 0.05
    # An entity that began on a weekend is surprised by its first working days in turn.
    return differs & (_lengthened(weekend, clock) | (weekend[clock.age < 1.5 * DAY].any() & (clock.age < 5 * DAY)))


def related(seed, step, days):
    """Two series that follow one load, or three modes. For some hours each is in range, but they disagree."""
    random = np.random.default_rng(seed)
    clock = Clock(random, step, days)
    clock.unjudged = clock.age < 2 * DAY
    start, seconds = random.uniform(days / 3, days - 1) * DAY, random.uniform(1, 4) * HOUR
    if seed % 2:
        load = 0.5 + 0.5 * np.tanh(clock.wander(random.uniform(1, 3)))
        apart = np.clip(np.minimum(clock.age - start, start + seconds - clock.age) / (seconds / 4), 0, 1)
        pair = [load * (1 - apart) + level * apart for level in (random.uniform(0.1, 0.3), random.uniform(0.7, 0.9))]
    else:
        mode = random.integers(3, size=2000)[np.cumsum(random.uniform(1, 4, 2000) * HOUR).searchsorted(clock.age)]
        apart, odd = clock.during(start, seconds), random.choice([(0.5, 0.1), (0.9, 0.9)])
        pair = [np.where(apart, odd[at], np.where(mode == at, 0.9, 0.1)) for at in range(2)]
    others = [wandering(clock, None).values for _ in range(random.choice([0, 0, 3, 20]))]
    values = np.column_stack([*(one + clock.log_uniform(0.005, 0.03) * clock.normal() for one in pair), *others])
    clock.unjudged |= _lengthened(apart > 0, clock)
    return _recording(f"related-{seed}", clock, values, np.zeros(len(apart), bool))


def young(seed, step):
    """A few hundred samples of one series, with a spike at their end."""
    random = np.random.default_rng(seed)
    clock = Clock(random, step, random.integers(70, 400) * step / DAY)
    healthy = random.choice([steady, constant, rounded])(clock, 1)
    clock.unjudged, last = np.zeros(len(clock.t), bool), clock.age == clock.age[-1]
    values = healthy.values + last * healthy.reach * clock.log_uniform(7, 30)
    return _recording(f"young-{seed[-1]}", clock, values[:, None], last)


def again(seed, step):
    """A spike that comes hours or weeks after one or two others, which must not dull the series to it."""
    random = np.random.default_rng(seed)
    ago = np.exp(random.uniform(np.log(0.1), np.log(45))) * np.array([1, random.uniform(0.9, 1)])
    clock = Clock(random, step, days := random.uniform(4, 16) + ago[0])
    healthy, size = steady(clock, 1), clock.log_uniform(2, 4)
    earlier = np.any([clock.during((days - 0.5 - one) * DAY, step) for one in ago[: random.integers(1, 3)]], axis=0)
    last = clock.during((days - 0.5) * DAY, step)
    clock.unjudged = _lengthened(earlier | last, clock)
    values = healthy.values + (clock.log_uniform(0.7, 1.5 + ago[0] / 8) * earlier + last) * size * healthy.reach
    return _recording(f"again-{seed[-1]}", clock, values[:, None], earlier | last)


def together(seed, step):
    """Many series, most of which move at once by too little to count alone."""
    random = np.random.default_rng(seed)
    width = int(6 * 66 ** random.random())
    clock = Clock(random, step, days := random.integers(5, 6 + 600 // (width + 40)))
    values = 50 + random.standard_normal((len(clock.t), width))
    starts = (days - np.arange(1, 4) + random.random(3) / 2) * DAY
    broken = np.any([clock.during(start, 2 * step) for start in starts], axis=0)
    for start in starts - DAY / 4:  # a twentieth of them is no incident
        values[np.ix_(clock.during(start, 2 * step), random.choice(width, width // 20))] += random.uniform(3.5, 5)
    job = clock.every(DAY, 2 * step) & (random.random() < 0.3)  # the same each night must not hide it by day
    values[broken | job] += random.uniform(1, 1.3) * max(14 / width**0.5, 3.5) * (random.random(width) < 0.9)
    clock.unjudged = _lengthened(broken | job, clock)
    return _recording(f"together-{seed[-1]}", clock, values, broken)


def _recording(name, clock, values, broken):
    names = tuple(f"level{n}" for n in range(values.shape[1]))
    incidents, unjudged = spans_of(broken).tolist(), spans_of(clock.unjudged & ~broken).tolist()
    return Recording(name, names, _FIRST_MONDAY + clock.t, values, incidents, unjudged=unjudged)


def made_up(seed=0):
    """About 95 million values."""
    random, recordings = np.random.default_rng(seed), []
    for number in range(700):
        step = int(random.choice([10, 60, 60, 60, 120, 300, 300, 900, 3600]))
        width = 1 if number % 4 else int(np.exp(random.uniform(np.log(2), np.log(60 if step < 120 else 400))))
        days = float(np.clip(random.uniform(3, 40), 1, min(200_000 / width**0.6 * step / DAY, 60)))
        recordings.append(entity([seed, number], step, width, days, random.choice([0, 0.5, 1, 3])))
    recordings += [young([seed, 1, n], (1, 10, 60, 300)[n % 4]) for n in range(40)]
    recordings += [together([seed, 2, n], (60, 120, 300)[n % 3]) for n in range(80)]
    recordings += [again([seed, 3, n], (60, 120, 300)[n % 3]) for n in range(60)]
    return recordings + [related(1000 * seed + n, (60, 120, 300)[n % 3], 14) for n in range(40)]
