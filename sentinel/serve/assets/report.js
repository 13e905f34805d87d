// A report: the page's views over the data that the file itself holds.
import { chartLegend, seriesChart } from "./chart.js";
import { h } from "./dom.js";
import { counted, duration, entityLink, moment, whole } from "./format.js";
import { heading, holds, nameOf, note, nothing, searchBox, section, showMore, table, tiles } from "./parts.js";
import { number } from "./quantities.js";
import { currentRoute, currentUi, notFound, show } from "./shell.js";
import { alertsView, alertTable, alertView, charted, grouped } from "./views/alerts.js";
import { seriesSection } from "./views/entity.js";
import { groupsSection, kindsSection, rankingSection, siteFigures, visitorIn, visitorView } from "./views/visitors.js";

const CHARTS_UP_FRONT = 4;

const report = JSON.parse(document.getElementById("content").textContent);
const alertsByEntity = Map.groupBy(report.alerts, (alert) => alert.entity);
const chartsByEntity = Map.groupBy(report.charts, (one) => one.entity);
const alertsOn = (entity) => alertsByEntity.get(entity) ?? [];
const alertsListed = report.alerts.length < report.alert_count
  ? `The worst ${whole(report.alerts.length)} of ${whole(report.alert_count)}`
  : counted(report.alert_count, "alert");

/** The whole series, if the report has it, with the close-up's finer points in their place. */
function withContext(entity, near) {
  const far = chartsByEntity.get(entity)?.find((one) => one.chart.series === near.series)?.chart;
  if (far?.unit !== near.unit) return near;
  const [from, to] = [near.time[0], near.time.at(-1)];
  const joined = (name) => [
    ...far[name].filter((_, at) => far.time[at] < from),
    ...near[name],
    ...far[name].filter((_, at) => far.time[at] > to),
  ];
  const columns = ["time", "value", "expected", "band"].map((name) => [name, joined(name)]);
  return { ...far, close_up: [from, to], ...Object.fromEntries(columns) };
}

/** A silence has no close-up, since it blames no series. */
function aroundSilence({ entity, start, end }) {
  const length = (end ?? report.end) - start;
  const close_up = [start - length, Math.min(start + 2 * length, report.end)];
  const stillSilent = (chart) => (end == null ? report.end - chart.time.at(-1) : null);
  return (chartsByEntity.get(entity) ?? []).slice(0, 2).map(({ chart }) => ({ ...chart, close_up, stopped_for: stillSilent(chart) }));
}

function frontCharts() {
  const shown = report.charts.slice(0, CHARTS_UP_FRONT);
  const title = ({ entity, chart }) => (report.entity_count > 1 ? `${entity} · ${chart.series}` : chart.series);
  return shown.length > 0 && section(report.site ? "Traffic" : report.alerts.length ? "Most to blame" : "Series", chartLegend(),
    h(".charts.single", shown.map((one) => seriesChart(one.chart, alertsOn(one.entity), title(one)))),
  );
}

function entitiesSection(ui) {
  const found = report.entities.filter((one) => holds(one.entity, ui.search));
  const shown = found.slice(0, ui.entities ?? 25);
  const columns = [
    ["Entity", (one) => h("a.row", { href: entityLink(one.entity) }, h("b", nameOf(one.entity)))],
    ["Alerts", (one) => whole(one.alerts), "number"],
    ["Worst score", (one) => number(one.score), "number"],
    ["Series", (one) => whole(one.series_count), "number.wide"],
  ];
  return section("Entities", report.entities.length > 1 && searchBox(ui, "Search entities"),
    shown.length ? table(columns, shown, (one) => one.entity) : nothing("No entity matches."),
    showMore(ui, "entities", shown.length, found.length),
    report.entities.length < report.entity_count &&
      note("plain", `These are the worst ${whole(report.entities.length)} of ${whole(report.entity_count)}.`),
  );
}

const REPORT_VIEWS = {
  overview(_, ui) {
    const { site, start, end } = report;
    const body = [
      heading(nameOf(report.title), start != null && `${moment(start)} to ${moment(end)}`, start != null && duration(end - start)),
      site ? siteFigures(site) : tiles(report.figures),
      report.notes.map((text) => note("warning", nameOf(text))),
      site && [groupsSection(report.groups, ui), rankingSection(report.visitors, ui), kindsSection(site)],
      frontCharts(),
      section(site ? "Site-wide alerts" : "Worst alerts", report.alerts.length > 0 && h("a", { href: "#/alerts" }, "By time"),
        report.alerts.length ? alertTable(report.alerts, ui, "alerts", 10) : nothing("No alert was raised."),
      ),
      !site && report.entities.length > 0 && entitiesSection(ui),
    ];
    return { title: report.title, body };
  },

  visitor(subject, ui) {
    const name = visitorIn(subject)?.visitor;
    const at = (report.visitors ?? []).findIndex((one) => one.visitor === name);
    return at < 0 ? notFound("This report does not hold that visitor.") : visitorView(report.visitors[at], report.evidence[at], ui);
  },

  alerts: (_, ui) => alertsView(report.alerts, ui, alertsListed),

  alert(id, ui) {
    const found = report.alerts.find((one) => one.id === id);
    if (!found) return notFound("This report does not hold that alert.");
    const alert = { ...found, members: report.alerts.filter((one) => one.incident === id) };
    const source = charted(alert);
    const closeUps = (report.close_ups[source.id] ?? []).map((near) => withContext(source.entity, near));
    return alertView(alert, source.kind === "silence" ? aroundSilence(source) : closeUps, ui);
  },

  entity(name, ui) {
    const entity = report.entities.find((one) => one.entity === name);
    if (!entity) return notFound("This report does not hold that entity.");
    const charts = (chartsByEntity.get(name) ?? []).map((one) => one.chart);
    const found = charts.filter((chart) => holds(chart.series, ui.search));
    const body = [
      heading(nameOf(name), counted(entity.series_count, "series", "series"), counted(entity.alerts, "alert")),
      charts.length < entity.series_count &&
        note("plain", `To stay small, the report charts ${whole(charts.length)} of these series. Replay fewer at a time to see more.`),
      charts.length > 0 && seriesSection(found.slice(0, ui.series ?? 24), found.length, alertsOn(name), ui),
      alertsOn(name).length > 0 && section("Alerts", null, alertTable(grouped(alertsOn(name)), ui)),
    ];
    return { title: name, body };
  },
};

function showReport() {
  const { view, subject } = currentRoute();
  const ui = Object.assign(currentUi(showReport), { isPast: true });
  show(Object.hasOwn(REPORT_VIEWS, view) ? REPORT_VIEWS[view](subject, ui) : notFound(), {
    tabs: [["overview", "Overview"], ["alerts", "Alerts"]],
    status: h("span.status", "Report"),
  });
}

addEventListener("hashchange", showReport);
showReport();
