"""The content of the reports of `replay` and `visitors`. Each list in one has a limit, and holds the worst."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import msgspec

from sentinel.common.records import Rows
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.annotation_views import marked
from sentinel.engine.charts import Chart, as_chart
from sentinel.ingest.tables.source import short_name
from sentinel.replay import printing, visitor_output
from sentinel.replay.report_data import Measure, ReportData, severity_rank
from sentinel.replay.run import Result
from sentinel.replay.visitors import Findings
from sentinel.visitors import details, views

MOST_LISTED = 1000  # alerts, entities or visitors
_MOST_NOTES, _LONGEST_NOTE = 10, 500


def of_replay(results: list[Result], report_data: ReportData, epsilon: float) -> dict[str, object]:
    alerts = list({key: one for result in results for key, one in result.alerts.get(epsilon, {}).items()}.values())
    start, end = min(result.start for result in results), max(result.end for result in results)
    notes = [problem for result in results for problem in result.problems]
    notes += (note for result in results for note in printing.notes_on(result))
    return _content(alerts, report_data, notes) | {
        "title": f"Replay of {results[0].name if len(results) == 1 else f'{len(results):,} files'}",
        "start": float(start) if math.isfinite(start) else None,
        "end": float(end),
        "figures": [
            ("Alerts", f"{len(alerts):,}"),
            ("Would have paged", f"{sum(alert.severity == 'critical' for alert in alerts):,}"),
            ("Entities", f"{len(report_data.series):,}"),
            ("Series", f"{sum(report_data.series.values()):,}"),
            ("Rows", f"{sum(result.rows for result in results):,}"),
            ("Epsilon", printing.spelled(epsilon)),
        ],
    }


def of_visitors(findings: Findings, report_data: ReportData, logs: list[Path]) -> dict[str, object]:
    name = short_name(logs[0]) if len(logs) == 1 else f"{len(logs):,} logs"
    content = _content(list(findings.alerts.values()), report_data, list(visitor_output.remarks(findings)))
    content |= {"title": f"Visitors in {name}", "figures": [("Requests", "0")]}
    for site in views.sites(findings.tracker):
        figures = msgspec.structs.asdict(site) | {"flagged": findings.count_flagged(site), "active": None}
        listed = findings.ranked(MOST_LISTED)
        evidence = [details.evidence_of(findings.tracker, site.site, one.visitor) for one in listed]
        content |= {"site": figures, "visitors": listed, "evidence": evidence}
        content |= {"groups": details.groups(findings.tracker, limit=MOST_LISTED)}
        content |= {"start": findings.start, "end": findings.end}
    return content


def _content(alerts: list[Alert], report_data: ReportData, notes: list[str]) -> dict[str, object]:
    listed = heapq.nlargest(
        MOST_LISTED, alerts, key=lambda alert: (alert.id in report_data.close_ups, severity_rank(alert))
    )
    listed.sort(key=severity_rank, reverse=True)
    unlisted_notes = [f"And {len(notes) - _MOST_NOTES:,} more such notes."] * (len(notes) > _MOST_NOTES)
    owners = {alert.id: alert.entity for alert in alerts}

    def chart(entity: str, series: str, points: Rows, measure: Measure) -> Chart:
        return marked(as_chart(series, points, None, *measure), report_data.events.get(entity, []))

    return {
        "notes": [note[:_LONGEST_NOTE] for note in notes[:_MOST_NOTES]] + unlisted_notes,
        "alert_count": len(alerts),
        "alerts": listed,
        "entity_count": len(report_data.series),
        "entities": _entities(alerts, listed, report_data),
        "charts": [
            {"entity": key[0], "chart": chart(*key, points, report_data.measures[key])}
            for key, points in report_data.charts.items()
        ],
        "close_ups": {
            alert_id: [
                chart(owners.get(alert_id, ""), series, points, Measure(report_data.close_up_units[alert_id][series]))
                for series, points in charts.items()
                if len(points)
            ]
            for alert_id, charts in report_data.close_ups.items()
        },
    }


def _entities(alerts: list[Alert], listed: list[Alert], report_data: ReportData) -> list[dict[str, object]]:
    """Those of the listed alerts come first, then those with a chart."""
    counts, scores = Counter(alert.entity for alert in alerts), dict[str, float]()
    for alert in alerts:
        if alert.score:
            scores[alert.entity] = max(alert.score, scores.get(alert.entity, 0))
    ranked: Iterable[str] = (*(a.entity for a in listed), *(key[0] for key in report_data.charts), *report_data.series)
    names = (name for name in dict.fromkeys(ranked) if name in report_data.series)
    return [
        {"entity": name, "alerts": counts[name], "score": scores.get(name), "series_count": report_data.series[name]}
        for name in islice(names, MOST_LISTED)
    ]
