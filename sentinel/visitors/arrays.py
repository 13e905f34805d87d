"""The records that are kept of each visitor and each site."""

from typing import NamedTuple

import numpy as np

from sentinel.common.records import Rows
from sentinel.common.requests import MAX_CRAWLER_CHARS
from sentinel.visitors import activity, clustering, groups, panel, places, rates, tally
from sentinel.visitors.features import FEATURES

TOP_FEATURES = 4
SUSPICIOUS = 0.5  # the score from which a visitor has a reason, and its evidence is kept

# What views scan, kept apart from the rest so that they read little.
STATUS = np.dtype(
    [
        ("turn", "i8"),  # of its latest request among all; 0 in a free row
        ("serial", "i8"),  # the turn of its first request, by which commands name it
        ("heard", "f8"),  # when its latest arrived
        ("flagged_until", "f8"),
        ("blocked_at", "f8"),
        ("minutes", "u4", rates.OPEN_MINUTES),  # in which it has been counted
        ("peak", "f4"),  # its highest score
        ("ticket", "i4"),  # of its seat in the panel; 0 before it has asked for one, and -1 if it got none
        ("group", "u4"),  # the last that it joined, which may never have become one
        ("site", "u2"),
        ("marks", "u2"),  # of all its requests
        ("kind", "u1"),
        ("judged", "?"),
        ("is_in_group", "?"),  # with its present visit
        ("is_allowed", "?"),  # as of its latest request, or of the latest settings
        ("is_known", "?"),  # by the operator's word
    ],
    align=True,
)
# How things stood at the visitor's highest score. The counts are in `told`.
REASON = np.dtype(
    [
        ("time", "f8"),
        ("typical", "f4", TOP_FEATURES),
        ("numbers", "f4", TOP_FEATURES),  # for features that are an application's
        ("features", "i1", TOP_FEATURES),  # worst first, then -1
        ("window", "u1"),
        ("crawler", f"S{MAX_CRAWLER_CHARS}"),  # but this is as of its latest request
    ],
    align=True,
)
SITE = np.dtype(
    [
        ("requests", "i8"),
        ("visits", "i8"),
        ("late", "i8"),
        ("flags", "i8"),
        ("groups", "i8"),  # begun, though few are ever found
        ("ended_groups", "i8"),  # of those found
        ("heard", "f8"),
        ("volume", "f8"),  # requests of about a day
        ("busiest", "i8"),  # the row of the last visitor to have carried most of the traffic
        *places.FIELDS,
        ("ready", "?"),
    ],
    align=True,
)
# The progress of one batch, and room to compute in.
RUN = np.dtype(
    [
        *tally.FIELDS,  # of the request in hand
        ("site", "i8"),
        ("arrived", "f8"),
        ("log_epsilon", "f8"),
        ("turn", "i8"),
        ("request", "i8"),
        ("number", "i8"),
        ("closed", "i8"),
        ("reviews", "?"),  # all of the site's visitors are to be judged again
        ("values", "f8", FEATURES),
        ("terms", "f8", FEATURES),
        ("distances", "f8", clustering.MAX_CLUSTERS),
    ],
    align=True,
)
VISITOR_ARRAYS = {
    "statuses": STATUS,
    "activity": activity.ACTIVITY,
    "tallies": activity.TALLIES,
    "reasons": REASON,
    "told": tally.TALLY,
}
SITE_ARRAYS = {
    "sites": SITE,
    "panels": panel.PANEL,
    "norms": panel.NORM,
    "ways": groups.WAYS,
    "clusters": clustering.CLUSTERS,
    "rates": rates.RATES,
}


class State(NamedTuple):
    statuses: Rows
    activity: Rows
    tallies: Rows  # by visitor and window
    reasons: Rows
    told: Rows  # a copy of the window that the reason tells of
    sites: Rows
    panels: Rows
    norms: Rows
    ways: Rows  # by site and place
    clusters: Rows
    rates: Rows
