"""What the dashboards are made of."""

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")


def chosen(label: str) -> str:
    """Matches the variable of the same name, and keeps a name from the wire text.

    Grafana's default escaping lets a quote through. Between backticks only a backtick counts,
    and `picker` and `linked` pass on no name that holds one.
    """
    return f"{label}=~`${{{label}:regex}}`"


def picker(label: str, metric: str, *within: str, many: bool = False) -> dashboard.QueryVariable:
    matchers = ", ".join([*within, f'{label}!~"(?s).*\\x60.*"'])
    variable = (
        dashboard.QueryVariable(label)
        .label(label.title())
        .datasource(SOURCE)
        .query(f"label_values({metric}{{{matchers}}}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
        .allow_custom_value(False)
    )
    everything = model.VariableOption(selected=True, text=["All"], value=["$__all"])
    return variable.multi(True).include_all(True).current(everything) if many else variable


def board(name: str, title: str, *variables: dashboard.QueryVariable) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Sentinel").type(model.DashboardLinkType.DASHBOARDS).tags(["sentinel"])
    return (
        dashboard.Dashboard(f"Sentinel: {title}")
        .uid(f"sentinel-{name}")
        .tags(["sentinel"])
        .refresh("30s")
        .time("now-3h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True).placement(None))  # the SDK would hide it in a menu
        .variables([dashboard.DatasourceVariable("datasource").label("Source").type("prometheus"), *variables])
    )


def query(expr: str, legend: str = "") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expr).legend_format(legend or "__auto").range()


def figure(title: str, expr: str, unit: str = "short", bad_from: float | None = None, color: str = "red") -> stat.Panel:
    steps = [model.Threshold(value=None, color="text" if bad_from is None else "green")]
    steps += [] if bad_from is None else [model.Threshold(value=bad_from, color=color)]
    return (
        _filled(stat.Panel(), title, [query(expr).instant()], 4, 4)
        .unit(unit)
        .graph_mode(common.BigValueGraphMode.NONE)
        .reduce_options(options.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(_thresholds(steps))
    )


def chart(title: str, *queries: prometheus.Dataquery, unit: str = "short", width: int = 12) -> timeseries.Panel:
    legend = options.VizLegendOptions().show_legend(True).display_mode(common.LegendDisplayMode.LIST)
    return (
        _filled(timeseries.Panel(), title, queries, width, 8)
        .unit(unit)
        .show_points(common.VisibilityMode.NEVER)
        .legend(legend.placement(common.LegendPlacement.BOTTOM))
        .tooltip(options.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI))
    )


def scores(title: str, *queries: prometheus.Dataquery, width: int = 12) -> timeseries.Panel:
    line = options.GraphThresholdsStyleConfig().mode(common.GraphThresholdsStyleMode.DASHED)
    return (
        chart(title, *queries, width=width)
        .description("Above the dashed line, at 1, a point is flagged. An entity that is learning has no score.")
        .min(0)
        .axis_soft_max(1.5)
        .thresholds(_thresholds([model.Threshold(value=None, color="green"), model.Threshold(value=1, color="red")]))
        .thresholds_style(line)
    )


def band(title: str, matchers: str) -> timeseries.Panel:
    lines = {"value": "value", "expected": "expected", "upper_bound": "high", "lower_bound": "low"}
    queries = [query(f"max(sentinel_series_{metric}{{{matchers}}})", name) for metric, name in lines.items()]
    edge = {"custom.lineWidth": 0, "color": _fixed("blue")}
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [4, 4]}, "color": _fixed("blue")}
    return (
        chart(title, *queries, width=8)
        .override_by_name("high", _properties(edge | {"custom.fillBelowTo": "low", "custom.fillOpacity": 15}))
        .override_by_name("low", _properties(edge))
        .override_by_name("expected", _properties(dashed))
        .override_by_name("value", _properties({"custom.lineWidth": 2, "color": _fixed("orange")}))
    )


def timeline(title: str, expr: str, legend: str) -> statetimeline.Panel:
    palette = dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC)
    return _filled(statetimeline.Panel(), title, [query(expr, legend)], 12, 8).color_scheme(palette)


def listing(
    title: str, expr: str, column: str, unit: str = "short", width: int = 12, down: bool = False
) -> table.Panel:
    """A row for each result, sorted by its value, which is headed `column`."""
    names = {"excludeByName": {"Time": True}, "renameByName": {"Value": column}, "indexByName": {"entity": 0}}
    return (
        _filled(table.Panel(), title, [query(expr).instant().format(PromQueryFormat.TABLE)], width, 8)
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=names))
        .override_by_name(column, _properties({"unit": unit}))
        .sort_by([options.TableSortByFieldState().display_name(column).desc(down)])
        .no_value("None")
    )


def linked(title: str, expr: str, column: str, unit: str = "short", width: int = 12, down: bool = False) -> table.Panel:
    """A listing in which each entity leads to its dashboard."""
    expr = f'label_replace({expr}, "link", "$1", "entity", "([^\\x60]*)")'
    url = (
        "/d/sentinel-entity?var-entity=${__data.fields.link:percentencode}&${datasource:queryparam}&${__url_time_range}"
    )
    return (
        listing(title, expr, column, unit, width, down)
        .override_by_name("entity", _properties({"links": [{"title": "Open", "url": url}]}))
        .override_by_name("link", _properties({"custom.hidden": True, "custom.hideFrom.viz": True}))
    )


def shading(severity: str, color: str, *matchers: str) -> dashboard.AnnotationQuery:
    selector = ", ".join([f'severity="{severity}"', *matchers])
    return (
        dashboard.AnnotationQuery()
        .name(f"{severity.title()} alerts")
        .datasource(SOURCE)
        .icon_color(color)
        .placement(None)
        .expr(f"max by (kind, severity) (sentinel_alert_active{{{selector}}})")
        .step("15s")
        .title_format("{{severity}} {{kind}}")  # no name from the wire: annotations are shown as HTML
    )


def event_marks(metric: str, labels: str, text: str, *matchers: str) -> dashboard.AnnotationQuery:
    """A line at each event's own time. Sentinel leaves no markup in these labels."""
    return (
        dashboard.AnnotationQuery()
        .name("Events")
        .datasource(SOURCE)
        .icon_color("purple")
        .placement(None)
        .expr(f"1000 * max by ({labels}) ({metric}{{{', '.join(matchers)}}})")
        .step("60s")
        .use_value_for_time(True)
        .title_format("{{kind}}")
        .text_format(text)
    )


def _filled(panel, title, queries, width, height):
    targets = [target.ref_id(chr(ord("A") + number)) for number, target in enumerate(queries)]
    return panel.title(title).datasource(SOURCE).targets(targets).span(width).height(height)


def _thresholds(steps: list[model.Threshold]) -> dashboard.ThresholdsConfig:
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _properties(values: dict[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(id_val=name, value=value) for name, value in values.items()]


def _fixed(color: str) -> dict[str, str]:
    return {"mode": "fixed", "fixedColor": color}
