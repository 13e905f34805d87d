// One entity: its series against their bands, its operating modes and its alerts.
import { chartLegend, seriesChart } from "../chart.js";
import { h } from "../dom.js";
import { ago, counted, moment, percent } from "../format.js";
import { bar, heading, nameOf, note, nothing, pill, searchBox, section, showMore } from "../parts.js";
import { quantity } from "../quantities.js";
import { alertCard, alertTable, grouped } from "./alerts.js";
import { entityMutePill } from "./mute_marks.js";
import { eventsSection } from "./events.js";
import { forecastSection, horizonChoice } from "./forecasts.js";

const MOST_CHARTS = 192; // on screen; the search finds the others

export function entityMarks({ entity, alerts, maintenance_until }) {
  return [
    alerts.length > 0 && pill("warning", "alerting"),
    entityMutePill(entity),
    maintenance_until && pill("info", `in maintenance until ${moment(maintenance_until)}`),
  ];
}

/** `total` counts the series that match the search. */
export function seriesSection(charts, total, alerts, ui) {
  return section("Series", h(".tools", chartLegend(), !ui.isPast && horizonChoice(ui), searchBox(ui, "Search series")),
    charts.length ? h(".charts", charts.map((chart) => seriesChart(chart, alerts))) : nothing("No series matches."),
    showMore(ui, "series", charts.length, total, MOST_CHARTS),
  );
}

function modeCard({ mode, share, centre, units }, current) {
  return h(`.card.mode.${mode === current ? "current" : ""}`, { key: mode },
    h("h3.marks", `Mode ${mode}`, mode === current && pill("info", "now")),
    h("p.meter", bar(share), h("span.muted", `${percent(share)} of the time`)),
    h("dl", Object.entries(centre).map(([series, value]) => [h("dt", nameOf(series)), h("dd", quantity(value, units[series]))])),
  );
}

export function entityView({ entity, charts, total, modes }, alerts, events, ahead, ui, actions) {
  const [open, closed] = [true, false].map((active) => grouped(alerts.filter((alert) => alert.active === active)));
  const body = [
    heading([nameOf(entity.entity), h("span.marks", entityMarks(entity))],
      entity.score != null && `score ${entity.score.toFixed(2)}`,
      counted(entity.series_count, "series", "series"),
      `last sample ${ago(entity.last_sample)}`,
    ),
    actions,
    entity.score == null && note("info", `Still learning, ${percent(entity.progress)} done. Until then it has no bands and no score.`),
    h(".cards", open.map((alert) => alertCard(alert))),
    ahead ? forecastSection(ahead, ui) : seriesSection(charts, total, alerts, ui),
    modes.length > 0 && section("Operating modes", h("span.muted", "The states that it returns to"),
      h(".modes", modes.map((mode) => modeCard(mode, entity.mode))),
    ),
    eventsSection(events, ui),
    closed.length > 0 && section("Earlier alerts", null, alertTable(closed, ui, "alerts", 10)),
  ];
  return { title: entity.entity, body };
}

export function retiredView(name) {
  const body = [heading([nameOf(name), " is retired"], "If it reports again, it starts afresh."), h("a.button", { href: "#/" }, "Go to the overview")];
  return { title: name, body };
}
