// Numbers, times and links as people read them. Times are in the browser's zone.

const UNITS = [[86400, "d"], [3600, "h"], [60, "min"]];
const SCALES = [[1e15, "P"], [1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"]];
const dateFormat = (options) => new Intl.DateTimeFormat("en-GB", options);
const FORMATS = {
  minute: dateFormat({ hour: "2-digit", minute: "2-digit" }),
  second: dateFormat({ hour: "2-digit", minute: "2-digit", second: "2-digit" }),
  day: dateFormat({ day: "numeric", month: "short" }),
  month: dateFormat({ month: "short", year: "numeric" }),
  date: dateFormat({ day: "numeric", month: "short", year: "numeric" }),
};

export const zoneName = FORMATS.day.resolvedOptions().timeZone;
export const nowSeconds = () => Date.now() / 1000;
export const whole = (count) => count.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
export const alertLink = (id) => `#/alert/${encodeURIComponent(id)}`;
export const changesLink = (since, until) => `#/changes/${Math.floor(since)}-${Math.ceil(until)}`;
export const entityLink = (name) => `#/entity/${encodeURIComponent(name)}`;

export function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
}

export function number(value, digits = 3) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e18 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1).replace(/\.?0+e/, "e");
  const [scale, suffix] = (size >= 1e4 && SCALES.find(([least]) => size >= least)) || [1, ""];
  const wholeDigits = String(Math.floor(size / scale)).length;
  return Number((value / scale).toPrecision(Math.max(digits, wholeDigits))) + suffix;
}

/** With as few digits as tell them apart. */
export function distinct(values) {
  for (let digits = 3; ; digits++) {
    const texts = values.map((value) => number(value, digits));
    if (digits === 15 || new Set(texts).size === new Set(values).size) return texts;
  }
}

export function duration(seconds) {
  const [size, unit] = UNITS.find(([least]) => seconds >= 2 * least) ?? [1, "s"];
  return `${whole(Math.max(0, Math.round(seconds / size)))} ${unit}`;
}

export const ago = (time) => (nowSeconds() - time < 5 ? "just now" : `${duration(nowSeconds() - time)} ago`);

export function timeAs(format, time) {
  return Math.abs(time) < 8e12 ? FORMATS[format].format(time * 1000) : String(time);
}

/** With the date, unless it is today's. */
export function moment(time) {
  const date = timeAs("date", time);
  return (date === timeAs("date", nowSeconds()) ? "" : `${date}, `) + timeAs("second", time);
}
