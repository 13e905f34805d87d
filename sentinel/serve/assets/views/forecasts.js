// What is to come: an entity's series with their forecasts, and what runs out first.
import { h } from "../dom.js";
import { counted, duration, entityLink, timeAs } from "../format.js";
import { choice, heading, nameOf, note, nothing, pill, searchBox, section, showMore, table } from "../parts.js";
import { quantity } from "../quantities.js";
import { entityMutePill } from "./mute_marks.js";

const AHEAD = { "6h": 6 * 3600, "1d": 86400, "7d": 7 * 86400, "4w": 28 * 86400 };
const POINTS_AHEAD = 336;
const MOST_FORECASTS = 96;
const MOST_CAPACITIES = 800;

export function horizonChoice(ui) {
  const options = [["", "Now"], ["6h", "Next 6 hours"], ["1d", "Next day"], ["7d", "Next week"], ["4w", "Next 4 weeks"]];
  return choice(ui, "ahead", "Forecast", options);
}

/** For `api/forecast`, or null while the present is shown. */
export function forecastQuery(ui) {
  if (!Object.hasOwn(AHEAD, ui.ahead)) return null;
  const horizon_seconds = AHEAD[ui.ahead];
  const step_seconds = Math.min(Math.ceil(horizon_seconds / POINTS_AHEAD / 300) * 300, 3600);
  return { horizon_seconds, step_seconds, search: ui.search?.trim(), limit: Math.min(ui.series ?? 24, MOST_FORECASTS) };
}

/** The hourly means of twice as long a past, and then the forecast. */
function forecastChart({ series, unit, events, time, expected, low, high, past_time, past }, horizon) {
  const recent = (column) => column.filter((_, at) => past_time[at] > time[0] - 2 * horizon);
  const [before, after] = [recent(past), time].map((column) => column.map(() => null));
  const [middle, lows, highs] = [expected, low, high].map((column) => [...before, ...column]);
  const chart = { series, unit, events, time: [...recent(past_time), ...time], value: [...recent(past), ...after], expected: middle, lows, highs };
  return h("series-chart", { key: series, model: { chart, alerts: [], title: series, isExcerpt: true } });
}

export function forecastSection({ forecasts, total, learning }, ui) {
  const names = { value: "Hourly mean", expected: "Forecast", band: "9 samples in 10" };
  const legend = h("ul.legend", Object.entries(names).map(([look, name]) => h(`li.${look}`, name)));
  return section("Series", h(".tools", legend, horizonChoice(ui), searchBox(ui, "Search series")),
    learning.length > 0 && note("info", `No forecast yet for ${counted(learning.length, "series", "series")}: it takes 48 samples and an hour.`),
    forecasts.length > 0 && h(".charts", { key: "ahead" }, forecasts.map((one) => forecastChart(one, AHEAD[ui.ahead]))),
    total + learning.length === 0 && nothing("No series matches."),
    showMore(ui, "series", forecasts.length, total, MOST_FORECASTS),
  );
}

/** It holds one more than is shown, if there are more. */
export const capacityQuery = (ui) => ({ limit: (ui.capacities ?? 50) + 1 });

export function capacityView({ watched, series }, ui) {
  const shown = series.slice(0, ui.capacities ?? 50);
  const link = (one) => `${entityLink(one.entity)}?${new URLSearchParams({ search: one.series, ahead: one.seconds_left > AHEAD["7d"] ? "4w" : "7d" })}`;
  const left = ({ seconds_left }) =>
    seconds_left > AHEAD["1d"] ? duration(seconds_left) : pill("warning", seconds_left ? duration(seconds_left) : "full");
  const columns = [
    ["Series", (one) => h("span.marks", h("a.row", { href: link(one) }, h("b", nameOf(one.entity)), " ", nameOf(one.series)), entityMutePill(one.entity))],
    ["Now", (one) => quantity(one.value, one.unit), "number"],
    ["Limit", (one) => quantity(one.limit, one.unit), "number.wide"],
    ["Time left", left, "number"],
    ["Runs out", (one) => timeAs("date", one.time), "number.wide"],
  ];
  const none = watched ? "Nothing is running out." : "No series is named like a disk or a memory. A rule's limit adds any other.";
  const onclick = () => ui.set({ capacities: 2 * shown.length });
  const body = [
    heading("Capacity", `${counted(watched, "series has", "series have")} a limit`),
    section("Running out soonest first", h("span.muted", "At the present trend"),
      shown.length ? table(columns, shown, (one) => `${one.entity} ${one.series}`) : nothing(none),
      shown.length < series.length && shown.length < MOST_CAPACITIES && h("p.more", h("button", { onclick }, "Show more")),
    ),
  ];
  return { title: "Capacity", body };
}
