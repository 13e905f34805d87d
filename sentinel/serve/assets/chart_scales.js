// What a chart draws, and the ranges and labels of its axes.
import { timeAs } from "./format.js";

const DAY_SECONDS = 86400;
export const [TIME, HIGH, LOW, EXPECTED, VALUE] = [0, 1, 2, 3, 4];

export function covers({ start, end }, time) {
  return time >= Math.floor(start) && time <= (end ?? Infinity);
}

/** The last marks the values that strayed during an alert. Outside one, a few stray by chance. */
export function columnsOf({ chart: { time, value, expected, band, signed, lows, highs }, alerts }) {
  if (lows) return [time, highs, lows, expected, value, value.map(() => null)]; // a forecast
  const floor = signed ? -Infinity : 0;
  const edge = (sign) => expected.map((middle, at) => (middle == null ? null : Math.max(middle + sign * band[at], floor)));
  const isOutside = (at) => expected[at] != null && Math.abs(value[at] - expected[at]) > band[at];
  const strays = value.map((one, at) => (isOutside(at) && alerts.some((alert) => covers(alert, time[at])) ? one : null));
  return [time, edge(1), edge(-1), edge(0), value, strays];
}

/** Every value fits. A band that was briefly very wide does not flatten the rest. */
export function valueRange(columns, limit) {
  const sorted = (column) => column.filter((one) => one != null).sort((a, b) => a - b);
  const [values, highs, lows] = [VALUE, HIGH, LOW].map((column) => sorted(columns[column]));
  const trimmed = Math.floor(highs.length / 20);
  const ends = sorted([values[0], values.at(-1), lows[trimmed], highs.at(-1 - trimmed), limit]);
  const [least, most] = [values[0] >= 0 ? Math.max(ends[0], 0) : ends[0], ends.at(-1)];
  const margin = 0.08 * (most - least) || 0.1 * Math.abs(most) || 1;
  const apart = Math.max(margin, 1e-9 * Math.abs(most)); // ticks closer than that could not be counted out
  return [least >= 0 ? Math.max(least - apart, -apart / 4) : least - apart, most + apart];
}

export function timeRanges({ chart }) {
  const end = chart.time.at(-1) + (chart.stopped_for ?? 0);
  const all = [Math.min(chart.time[0], end - 10), end];
  if (!chart.close_up) return [all];
  const near = [chart.close_up[0], chart.stopped_for ? end : chart.close_up[1]];
  return near[1] > near[0] && near[1] - near[0] < (all[1] - all[0]) / 3 ? [all, near] : [all];
}

/** So that the latest point does not sit on the frame. */
export function withRoom([from, to]) {
  return [from, to + (to - from) / 80];
}

export function timeLabels(_plot, times, _axis, _space, step) {
  const isMidnight = (time) => timeAs("second", time) === "00:00:00";
  const format = step >= 28 * DAY_SECONDS ? "month" : step >= DAY_SECONDS ? "day" : step >= 60 ? "minute" : "second";
  const label = (time) => timeAs(step < DAY_SECONDS && isMidnight(time) ? "day" : format, time);
  return times.map((time) => (time == null ? null : label(time)));
}

export function valueAxisWidth(plot, labels) {
  plot.ctx.font = plot.axes[1].font[0];
  const widths = (labels ?? []).map((label) => plot.ctx.measureText(label).width / devicePixelRatio);
  return Math.ceil(Math.max(26, ...widths)) + 9;
}

/** A label that would be cut off by its pane's edge is left out. */
export function awayFromEdges(plot, times) {
  const width = plot.bbox.width / devicePixelRatio;
  const room = Math.max(26 - plot.bbox.left / devicePixelRatio, 0);
  return times.map((time) => (plot.valToPos(time, "x") >= room && plot.valToPos(time, "x") <= width - 20 ? time : null));
}
