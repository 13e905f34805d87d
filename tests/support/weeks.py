"""The host whose first 18 days are stored in tests/testdata/state-1-weeks, by the release that wrote format 1."""

import numpy as np

MONDAY, DAY, HOUR = 1_709_510_400, 86_400, 3600
STORED_DAYS = 18.4
NAMES = ("visitors", "disk_reads", "latency", "volts", "rows", "bytes_sent")


def readings():
    """Times, and a column for each name: weekends, a nightly job, a heavy tail, a constant, growth and a counter."""
    random, t = np.random.default_rng(0), np.arange(0, 28 * DAY, 60.0)
    noise = random.standard_normal((5, len(t)))
    load = np.where(t // DAY % 7 >= 5, 0.5, 1) * (1 - 0.5 * np.cos(2 * np.pi * t / DAY))
    job = (t % DAY >= 2 * HOUR) & (t % DAY < 2.5 * HOUR)
    columns = [
        1000 * load + 20 * noise[0],
        20 + 100 * job + noise[1],
        80 * np.exp(0.3 * noise[2]),
        230 + 0.3 * noise[3],
    ]
    columns += [5000 + t / HOUR + noise[4], np.cumsum(np.round(6e4 * load + 1000 * noise[0]))]
    return MONDAY + t, np.column_stack(columns)
