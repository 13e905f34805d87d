"""Writes the dashboards' JSON: python -m deploy.grafana.build

Every query aggregates, since an entity may be reported by any daemon, worker or partition, and by two in a takeover.
"""

from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.parts import (
    band,
    board,
    chart,
    chosen,
    event_marks,
    figure,
    linked,
    listing,
    picker,
    query,
    scores,
    shading,
    timeline,
)

FOLDER = Path(__file__).parent / "dashboards"


def fleet() -> Dashboard:
    score = "max by (entity) (sentinel_anomaly_score_max)"
    # Ranked over the whole range, or each step would bring ten of its own.
    worst = "topk(10, max by (entity) (max_over_time(sentinel_anomaly_score_max[$__range] @ end())))"
    since = "1000 * min by (entity, kind, severity) (sentinel_alert_start_time_seconds)"
    left = "bottomk(20, min by (entity, series) (sentinel_series_time_until_full_seconds))"
    alerts = "count by (kind) (max by (entity, kind) (sentinel_alert_active))"
    answers = "max by (model, entity) (sentinel_model_prediction)"
    errors, no_model = "max by (model, entity) (abs(sentinel_model_error))", "No model is declared"
    events = event_marks("sentinel_event_time_seconds", "id, kind, text, scope", "{{text}} on {{scope}}")
    return _holding(
        board("fleet", "fleet").annotation(shading("critical", "red")).annotation(events),
        figure("Paging", _open_alerts("critical", "page_id"), bad_from=1),
        figure("Warnings", _open_alerts("warning", "entity, kind"), bad_from=1, color="orange"),
        figure("Highest score", "max(sentinel_anomaly_score_max)", bad_from=1, color="orange"),
        figure("Entities", "sum(sentinel_entities)"),
        figure("Still learning", "sum(max by (entity) (sentinel_learning_progress_ratio) < bool 1)"),
        figure("Series", "sum(sentinel_series)"),
        linked("Open alerts", since, "since", "dateTimeFromNow", down=True),
        linked("To blame", "min by (entity, kind, series) (sentinel_alert_blame_rank) <= 3", "rank"),
        scores("The ten strangest entities", query(f"{score} and on (entity) {worst}", "{{entity}}")),
        chart("Open alerts by kind", query(alerts, "{{kind}}")),
        linked("Entities by score", f"topk(100, {score})", "score", down=True),
        linked("Soonest to run out", left, "time left", "s"),
        Row("Taught models"),
        chart("Predictions", query(f"topk(20, {answers})", "{{model}} on {{entity}}")).no_value(no_model),
        chart("Largest errors", query(f"topk(20, {errors})", "{{model}} on {{entity}}")).no_value(no_model),
    )


def entity() -> Dashboard:
    it = chosen("entity")
    entities = picker("entity", "sentinel_learning_progress_ratio")
    return _holding(
        board("entity", "entity", entities, picker("series", "sentinel_series_value", it, many=True))
        .annotation(shading("critical", "red", it))
        .annotation(shading("warning", "orange", it))
        .annotation(event_marks("sentinel_entity_event_time_seconds", "kind, text", "{{text}}", it)),
        figure("Score", f"max(sentinel_anomaly_score{{{it}}})", bad_from=1).height(8).no_value("Learning"),
        figure("Learned", f"max(sentinel_learning_progress_ratio{{{it}}})", "percentunit").height(8),
        listing("To blame", f"min by (kind, series) (sentinel_alert_blame_rank{{{it}}})", "rank", width=16),
        scores(
            "Score",
            query(f"max(sentinel_anomaly_score{{{it}}})", "latest"),
            query(f"max(sentinel_anomaly_score_max{{{it}}})", "recent peak"),
        ),
        timeline("Operating mode", f"max(sentinel_mode{{{it}}})", "mode"),
        Row("Values and their expected bands"),
        band("${series:text}", f"{it}, {chosen('series')}")
        .repeat("series")
        .repeat_direction("h")
        .max_per_row(3)
        .no_value("Outside http.series_budget"),
    )


def visitors() -> Dashboard:
    site = f"{{{chosen('site')}}}"
    requests = f"rate(sentinel_visitor_requests_total{site}[$__rate_interval])"
    flags = f"sentinel_visitor_flags_total{site}"
    kinds = f"sum by (site, kind) (sentinel_visitor_kind_size{site})"
    return _holding(
        board("visitors", "visitors", picker("site", "sentinel_visitors", many=True)),
        figure("Visitors", f"sum(sentinel_visitors{site})").span(6),
        figure("Flagged now", f"sum(sentinel_visitors_flagged{site})", bad_from=1, color="orange").span(6),
        figure("Flagged in this range", f"round(sum(increase({flags}[$__range])))").span(6),
        figure("Requests", f"sum({requests})", "reqps").span(6),
        chart("Requests", query(f"sum by (site) ({requests})", "{{site}}"), unit="reqps"),
        chart("Visitors", query(f"sum by (site) (sentinel_visitors{site})", "{{site}}")),
        chart("Flagged visitors", query(f"sum by (site) (sentinel_visitors_flagged{site})", "{{site}}")),
        chart("Kinds of visitor", query(kinds, "{{site}}: {{kind}}")),
    )


def itself() -> Dashboard:
    own = f'job=~"sentinel.*", {chosen("instance")}'

    def level(metric: str, by: str = "instance", name: str = ""):
        return query(f"sum by ({by}) ({metric}{{{own}}})", f"{{{{{by}}}}} {name}".strip())

    def rate(metric: str, by: str = "instance", name: str = ""):
        return query(f"sum by ({by}) (rate({metric}{{{own}}}[$__rate_interval]))", f"{{{{{by}}}}} {name}".strip())

    no_state, nobody, alone = "No state is kept", "No destination is set", "Not a cluster"
    lags = [f"max by (instance) (sentinel_cluster_{part}_lag_seconds{{{own}}})" for part in ("partition", "inlet")]
    age = f"time() - min by (instance) (sentinel_checkpoint_time_seconds{{{own}}})"
    return _holding(
        board("itself", "itself", picker("instance", "up", 'job=~"sentinel.*"', many=True)),
        figure("Down", f"sum(1 - up{{{own}}})", bad_from=1),
        figure("Not ready", f"sum(1 - min by (instance) (sentinel_ready{{{own}}}))", bad_from=1),
        figure("Disconnected", f"sum(1 - min by (instance) (sentinel_mqtt_connected{{{own}}}))", bad_from=1),
        figure("Points a second", f"sum(rate(sentinel_points_total{{{own}}}[$__rate_interval]))"),
        figure("Series", f"sum(sentinel_series{{{own}}})"),
        figure("Slowest scrape", f"max(scrape_duration_seconds{{{own}}})", "s"),
        chart("Input", rate("sentinel_points_total", name="points"), rate("sentinel_messages_total", name="messages")),
        chart("Rejected", rate("sentinel_rejected_total", "reason"), unit="cps"),
        chart("Processor", rate("process_cpu_seconds_total"), unit="percentunit", width=8),
        chart("Memory", level("process_resident_memory_bytes"), unit="bytes", width=8),
        chart("Series", level("sentinel_series"), level("sentinel_series_omitted", name="not scraped"), width=8),
        Row("State and notifications"),
        chart("Journal", level("sentinel_journal_bytes"), unit="bytes", width=8).no_value(no_state),
        chart("Since the last checkpoint", query(age, "{{instance}}"), unit="s", width=8).no_value(no_state),
        chart("Failed writes", rate("sentinel_state_write_failures_total"), unit="cps", width=8).no_value(no_state),
        chart("Notifications waiting", level("sentinel_notifications_waiting", "destination")).no_value(nobody),
        chart(
            "Notifications",
            rate("sentinel_notifications_sent_total", "destination", "sent"),
            rate("sentinel_notification_failures_total", "destination", "failed"),
            rate("sentinel_notifications_dropped_total", "destination", "dropped"),
            unit="cps",
        ).no_value(nobody),
        Row("Cluster"),
        chart(
            "Owned",
            level("sentinel_cluster_partition_owned", name="partitions"),
            level("sentinel_cluster_inlet_owned", name="inlets"),
        ).no_value(alone),
        chart(
            "Longest lag", query(lags[0], "{{instance}} partitions"), query(lags[1], "{{instance}} inlets"), unit="s"
        ).no_value(alone),
    )


def _open_alerts(severity: str, identity: str) -> str:
    """0 while a daemon answers and has none, so that an outage does not look like calm."""
    alerts = f'max by ({identity}) (sentinel_alert_active{{severity="{severity}"}})'
    return f"count({alerts}) or 0 * count(sentinel_build_info)"


def _holding(dashboard: Dashboard, *items) -> Dashboard:
    for number, item in enumerate(items, 1):
        (dashboard.with_row if isinstance(item, Row) else dashboard.with_panel)(item.id(number))
    return dashboard


def render() -> dict[Path, str]:
    encoder = JSONEncoder(sort_keys=True, indent=1)
    boards = (fleet, entity, visitors, itself)
    return {FOLDER / f"{make.__name__}.json": encoder.encode(make().build()) + "\n" for make in boards}


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text)
