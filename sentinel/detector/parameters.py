"""The numbers that shape a verdict or a page most, each with its reason. Kernels read them at run time."""

from dataclasses import astuple, dataclass, fields

import numpy as np

from sentinel.common.records import Rows
from sentinel.common.units import HOUR, MINUTE


@dataclass(frozen=True)
class Parameters:
    # Forecast
    trust_power: float = 2.5  # a regressor with twice the error gets a sixth of the weight
    error_hours: float = 120  # over which errors are compared: long enough to span a weekend
    bias_hours: float = 36  # over which a regressor's steady miss is corrected: longer than a day's swing
    outlier: float = 5  # times its median size, beyond which a miss or a leap teaches no more
    new_level_hours: float = 6  # a level that lasts so long is accepted; jobs and most incidents are shorter
    drift_steps: float = 5  # a drift is two daily steps of this many times the usual

    # Evidence
    leap_samples: float = 3.5  # a leap is measured from the average of so many; one alone would double the noise
    lasting_samples: float = 9  # their average shows a shift of one deviation
    noise_samples: float = 40  # the present noise, which follows the time of day
    wild_deviations: float = 30  # beyond these a leap is garbage, and teaches as if it were there
    block_samples: float = 60  # peaks are taken over so many, and at least an hour, so the pace sets no alert rate
    tail_blocks: float = 336  # a peak is forgotten after so many: two weeks at a sample a minute
    recent_blocks: float = 25  # over which an entity's latest peak fades: by the next day it has mostly gone
    job_discount: float = (
        7  # the most by which a brief daily spike is discounted; operators label larger ones incidents
    )
    relation_gain: float = 0.5  # a sibling or a mode has a say if it leaves at most this share of the residual
    sibling_unexplained: float = 0.2  # unrelated series come this close about once in a million pairs
    broken_relation: float = 4  # times what it leaves once in a hundred checks; chance stays under two
    mode_deviations: float = 5  # a state this far beyond the usual distance from its centre founds a mode
    mode_separation: float = 2.5  # halves of one cloud lie under 2.1 deviations from their border, so they merge
    mode_share: float = 0.05  # of the time, from which a mode is normal; and of a group, for a kind of machine
    stuck_factor: float = 4  # frozen or absent for this many times the longest so far, and an hour

    # Verdict
    gate: float = 1.6  # typical peaks, from which the network is asked: about 4 deviations of Gaussian noise
    afterglow_samples: float = 5  # an entity's score falls over so many, since trouble seldom ends at once

    # Paging
    flagged_seconds: float = 5 * MINUTE  # restarts and spikes are over by then
    flagged_share: float = 0.2  # of its size, by which a flagged series must be off; a busy day is less
    outside_seconds: float = 10 * MINUTE  # longer, since the verdict need not agree
    page_widths: float = 2  # beyond the usual range; a busy day or a first weekend stays within one
    least_width: float = 0.02  # of the level, so that a near-constant does not page for a trifle
    usual_quantile: float = 0.8  # the range's ends; a fifth of the past may be bad without moving them
    collapse: float = 0.35  # of the expected value; weekends keep more, and outages less
    total_collapse: float = 0.1  # of it: a collapse even for a series that is hard to predict
    flood: float = 3  # times its usual size, by which errors or waits must rise never to be accepted
    bursts: float = 1.5  # in two weeks, out of bounds and soon back, show that this is its nature
    burst_seconds: float = 37 * MINUTE  # what lasts longer is an outage, however often it comes
    overrun: float = 1.5  # times as long as a series' long bursts: what stays far out for longer is no burst
    longest_job_hours: float = 8  # what is out of bounds for longer is no job, and is kept out of the forecast

    # Peers
    peer_ratio: float = 1.4  # an outlier is this many times the nearest of its peers; hardware differs by less

    # Episodes
    release: float = 0.8  # an open alert goes on above this score, so that it does not flap
    calm_samples: float = 6  # and closes after so many below it, or more if it keeps flaring up
    longest_calm: float = HOUR  # however slow the series

    def as_record(self) -> Rows:
        return np.array([astuple(self)], [(field.name, "f8") for field in fields(self)])
