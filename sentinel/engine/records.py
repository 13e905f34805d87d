"""What the engine keeps about each series and entity, as rows of structured arrays. A new row is all zeros."""

import numpy as np

from sentinel.models import counter

NOBODY = -1  # in place of a row number

SERIES = np.dtype(
    [
        # Its clock.
        ("time", "f8"),  # of the latest sample
        ("doubted_time", "f8"),  # the latest leap into the future that was refused
        ("heard", "f8"),  # when the latest sample arrived, in seconds of listening
        # Its latest verdict.
        ("value", "f8"),  # the reading, or a counter's rate
        ("expected", "f8"),
        ("strayed_at", "f8"),  # since when it has been out of its band without a break
        ("below", "f4"),  # how far the band reaches under the expected value
        ("above", "f4"),
        ("evidence", "f4"),  # its share of the entity's -log density, before calibration
        ("weight", "f4"),  # what the rules let count of that
        ("cadence", "f4"),  # the usual seconds between samples
        ("samples", "u4"),
        ("entity", "i4"),
        ("next", "i4"),  # the entity's series form a chain, in the order of their first values
        # From the rules.
        ("sensitivity", "f4"),
        ("min_deviation", "f4"),
        ("min_relative_deviation", "f4"),
        ("min_duration", "f4"),
        ("limit", "f8"),  # NaN unless it measures capacity
        *counter.FIELDS,
        ("direction", "i1"),  # 1 for up only, -1 for down only
        ("has_value", "u1"),  # 0 if the latest reading gave no rate
        ("judged", "u1"),  # 0 while it is learning
        ("straying", "u1"),
        ("in_use", "u1"),
    ],
    align=True,
)

ENTITY = np.dtype(
    [
        ("time", "f8"),
        ("born", "f8"),  # the time of its first sample
        ("heard", "f8"),
        # Sums over its series, kept up to date as each one reports.
        ("evidence", "f8"),
        ("weighted_evidence", "f8"),
        ("recount_at", "f8"),  # when the first of those terms goes stale
        ("uncounted", "i4"),  # values taken since the sums were last made afresh
        ("judged_series", "i4"),
        ("series", "i4"),
        ("first", "i4"),
        ("last", "i4"),
        # Its latest verdict.
        ("log_density", "f4"),
        ("score", "f4"),
        ("recent_scores", "f4", 2),  # the highest in this period of listening, and in the one before
        ("mode", "i4"),
        # Its rhythm, for silence.
        ("cadence", "f4"),
        ("longest_gap", "f4"),
        ("arrivals", "u4"),
        # The episode of flagged points, if there is one.
        ("opened", "f8"),
        ("last_flagged", "f8"),
        ("peak", "f4"),  # the score when the blame was last taken
        ("calm_points", "u4"),
        ("severity", "u1"),
        ("confirmed", "u1"),  # a person called this episode real, so it teaches nothing
        ("exhausting", "u1"),
        ("silent", "u1"),
        # From the rules.
        ("ephemeral", "u1"),
        ("in_use", "u1"),
        ("windows", "u8"),  # a bit for each maintenance window that applies
        ("paused_from", "f8"),
        ("paused_until", "f8"),
    ],
    align=True,
)
