// Counts, times and links as people read them. Times are in the browser's zone.

const SPANS = [[86400, "d"], [3600, "h"], [60, "min"]];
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

export function duration(seconds) {
  const [size, unit] = SPANS.find(([least]) => seconds >= 2 * least) ?? [1, "s"];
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
