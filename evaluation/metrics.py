"""The figures by which runs are compared with labels. docs/detection.md defines each."""

from collections import Counter

import numpy as np

SLACK = 5  # rows around an incident in which an alert still counts, since labels are drawn by eye
_NAB_FALSE_ALERT = 0.11


def spans_of(flags):
    """The inclusive ranges in which a column is true, as two columns."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges.reshape(-1, 2) - (0, 1)


def targets(recording):
    """The scored incidents with their slack. Those that come within it of each other are one."""
    joined = []
    for start, end in recording.incidents:
        if joined and start <= joined[-1][1] + SLACK:
            joined[-1][1] = end + SLACK
        elif end >= recording.first_scored:
            joined.append([start - SLACK, end + SLACK])
    return np.array(joined, int).reshape(-1, 2)


def mask_of(spans, rows):
    mask = np.zeros(rows, bool)
    for start, end in spans:
        mask[max(start, 0) : end + 1] = True
    return mask


def average_precision(score, is_incident):
    """Rows of equal score are taken together."""
    _, level, rows = np.unique(-score, return_inverse=True, return_counts=True)
    hits = np.bincount(level, is_incident)
    return float(hits @ (hits.cumsum() / rows.cumsum()) / hits.sum())


def nab_gain(openings, recording):
    """What the alerts add to the Numenta benchmark's raw score, beyond that of a detector which never alerts."""
    windows, gain = np.array(recording.incidents, int).reshape(-1, 2), 0.0
    last = np.searchsorted(windows[:, 0], openings, "right") - 1
    rewarded = set()
    for row, window in zip(openings.tolist(), last.tolist(), strict=True):
        start, end = windows[window] if window >= 0 else (0, 0)
        if window >= 0 and row <= end:
            if window not in rewarded:
                gain += 1 + np.tanh(2.5 * (end + 1 - row) / (end + 1 - start)) / np.tanh(2.5)
            rewarded.add(window)
        else:
            lateness = (row - end) / (end - start) if end > start else np.inf
            gain -= _NAB_FALSE_ALERT * (1 if lateness > 3 else np.tanh(2.5 * lateness))
    return gain


def figures(recordings, runs, with_precision=True):
    total, precisions = Counter(), []
    for recording, run in zip(recordings, runs, strict=True):
        first, spans = recording.first_scored, targets(recording)
        is_incident = mask_of(recording.incidents, len(run.firing))
        openings = spans_of(run.firing)[:, 0]
        openings = openings[(openings >= first) & ~mask_of(recording.unjudged, len(run.firing))[openings]]
        total["alerts"] += len(openings)
        total["incidents"] += len(spans)
        total["caught"] += int((openings.searchsorted(spans[:, 1], "right") > openings.searchsorted(spans[:, 0])).sum())
        total["healthy"] += int((~is_incident[first:]).sum())
        total["healthy firing"] += int((run.firing & ~is_incident)[first:].sum())
        total["nab gain"] += nab_gain(openings, recording)
        total["nab best"] += sum(1 + (end >= first) for _, end in recording.incidents)
        if with_precision and is_incident[first:].any():
            precisions.append(average_precision(run.score[first:], is_incident[first:]))
        for start, end in spans_of(run.paging) if run.paging is not None else ():
            total["pages"] += end >= first
            total["wanted pages"] += end >= first and is_incident[start : end + 1].any()
        for cause in recording.causes if run.blamed is not None else ():
            start, end = cause["rows"]
            total["causes"] += 1
            total["blamed"] += run.blamed[start + np.argmax(run.score[start : end + 1])] in cause["metrics"]
    return {
        "f1": 2 * total["caught"] / max(total["incidents"] + total["alerts"], 1),
        "auc_pr": float(np.mean(precisions)) if precisions else np.nan,
        "firing_when_healthy": total["healthy firing"] / total["healthy"],
        "nab": 100 * total["nab gain"] / max(total["nab best"], 1),
        "blame": total["blamed"] / total["causes"] if total["causes"] else np.nan,
        **{name: int(total[name]) for name in ("incidents", "caught", "alerts", "pages", "wanted pages")},
    }
