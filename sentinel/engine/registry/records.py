"""What the engine keeps about each series and entity, as rows of structured arrays. A new row is all zeros."""

import numpy as np

from sentinel.detector import counter
from sentinel.detector.evidence import joint

SERIES = np.dtype(
    [
        # Its clock.
        ("time", "f8"),  # of the latest sample
        ("resumes_after", "f8"),  # while `time` is only an arrival: the latest own time, or 1; else 0
        ("doubted_time", "f8"),  # of a sample that was refused: far ahead, or the first of some late ones
        ("doubted_at", "f8"),  # when that arrived, in seconds of listening
        ("heard", "f8"),  # when the latest sample arrived, in seconds of listening
        # Its latest verdict.
        ("value", "f8"),  # the reading, or a counter's rate
        ("expected", "f8"),
        ("band", "f4"),  # the usual distance from the expected value
        ("strayed", "f4"),  # seconds out of the band, less those back inside
        ("score", "f4"),  # at the default epsilon
        ("blame", "f4"),  # its weight among those to blame; 0 unless it stands out
        ("held", "f4"),  # the deviation at which it was flagged, until it is back
        ("held_score", "f4"),
        ("confirmed", "f4"),  # the deviation that a person called real, until it is back
        ("terms", "f4", joint.COUNT),  # in its entity's sums
        ("cadence", "f4"),  # the usual seconds between samples
        ("samples", "u4"),
        ("entity", "i4"),
        ("next", "i4"),  # the entity's series form a chain, in the order of their first values
        # From the rules.
        ("sensitivity", "f4"),
        ("min_deviation", "f4"),
        ("min_relative_deviation", "f4"),
        ("min_duration", "f4"),
        ("accepted_below", "f4"),  # deviations that a person has called normal
        ("accepted_above", "f4"),
        ("forecast", "i4"),  # its row among the forecasts; 0, which stays blank, unless it has had a limit
        ("limit", "f8"),  # NaN unless it measures capacity
        *counter.FIELDS,
        ("direction", "i1"),  # 1 for up only, -1 for down only
        ("has_value", "u1"),  # 0 if the latest reading gave no rate
        ("short_steps", "u1"),  # in a row, each a small part of its cadence
        ("waited", "?"),  # the latest sample had no time, and arrived late
        ("judged", "u1"),  # 0 while it is learning
        ("counted", "?"),  # no rule or feedback excuses it
        ("urgent", "?"),  # it pages
        ("standing", "u1"),  # a `Finding` that lasts: it drifts, is frozen, or is absent; else 0
        ("harm", "u1"),  # what its name says of whether more of it is worse
        ("is_share", "?"),  # by its name, of something that can be used up
        ("peer_side", "i1"),  # on which its name lets it be an outlier; 0 for both
        ("signed", "?"),  # it has been below zero
        ("inherited", "?"),  # version 0.1 named it
        ("in_use", "u1"),
        ("declared_unit", "u1"),  # its place in `quantities.DECLARABLE`
        ("untimely_fate", "u1"),  # the `Fate` of the latest of these:
        ("untimely", "u4"),  # samples that were refused as late, or as of the future
    ],
    align=True,
)

ENTITY = np.dtype(
    [
        ("time", "f8"),
        ("born", "f8"),  # the time of its first sample
        ("held_until", "f8"),  # when a page that waits for a deploy to settle is due, or 0
        ("heard", "f8"),
        ("judged_series", "i4"),
        ("urgent_series", "i4"),
        ("series", "i4"),
        ("first", "i4"),
        ("last", "i4"),
        ("worst", "i4"),  # the series that gives it its score
        # Its latest verdict.
        ("log_density", "f4"),
        ("score", "f4"),
        ("recent_scores", "f4", 2),  # the highest in this period of listening, and in the one before
        # Its rhythm, for silence.
        ("cadence", "f4"),
        ("longest_gap", "f4"),  # between arrivals
        ("past_gap", "f4"),  # the same between the samples of its history
        ("accepted_silence", "f4"),  # seconds, that a person has called normal
        ("stint_from", "f8"),  # since when it has reported without a long break
        ("is_regular", "?"),  # it has once done so for a day
        ("is_latecomer", "?"),  # its group was there before it
        ("needed_from", "f8"),  # the latest span in which its group could not spare it
        ("needed_until", "f8"),
        ("ended_at", "f8"),  # when its sender said that it had ended; it holds until a later sample
        ("failed_from", "f8"),  # the first and the latest of a run of failed scrapes, in seconds of listening
        ("failed_until", "f8"),
        ("arrivals", "u4"),  # of live samples
        ("rows", "u4"),
        # Each is one more than `rows` was then, so that it lapses with the next row.
        ("died_before_row", "u4"),  # its sender said that it had gone
        ("renamed_before_row", "u4"),  # its messages went on under another name
        ("died", "f8"),  # when, in seconds of listening
        # Its clock.
        ("has_device_clock", "?"),
        ("clock_lag", "f8"),  # behind Sentinel's, while it keeps step
        ("lead", "f4"),  # seconds by which its samples have of late outrun their arrival
        ("in_history", "?"),  # they do, and are over a day old
        ("episode_in_history", "?"),
        # The episode of flagged points, if there is one.
        ("last_flagged", "f8"),
        ("last_urgent", "f8"),  # when a series last asked to page in it, or 0
        ("page_after", "f8"),
        ("charted_at", "f8"),  # when its alert last took a copy of the history
        ("flares", "f4"),  # how often it has been flagged anew of late
        ("peak", "f4"),  # the score when the blame was last taken
        ("calm_points", "u4"),
        ("most_urgent", "u1"),  # of its series that have asked to page at once, as far as an alert names them
        ("severity", "u1"),
        ("exhausting", "u1"),
        ("unlike_peers", "?"),
        ("paging", "?"),  # one of its alerts pages, by itself or through its incident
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
