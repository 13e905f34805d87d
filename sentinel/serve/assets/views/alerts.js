// Alerts: as cards, as a list, and one by itself.
import { alertChart, chartLegend } from "../chart.js";
import { h } from "../dom.js";
import { alertLink, counted, duration, entityLink, moment, nowSeconds, whole } from "../format.js";
import { choice, heading, holds, nameOf, note, nothing, pill, searchBox, section, showMore, table, tiles } from "../parts.js";
import { distinct, number, quantity } from "../quantities.js";
import { alertMutePill, entityMutedUntil } from "./mute_marks.js";
import { eventPill } from "./events.js";
import { nextSteps, timelineSection } from "./timeline.js";

const ITSELF = "(sentinel)";
const MEMBERS_ON_A_CARD = 8;
const KINDS = { fleet: "incident", model: "taught model" };
const SPELLS = { frozen: "stuck", absent: "stopped reporting" }; // findings in which the value is not what is wrong

const toneOf = (alert) => (alert.active ? alert.severity : "closed");
export const isAboutAnEntity = (alert) => !["(fleet)", ITSELF].includes(alert.entity);
const hasPaged = (alert) => alert.paged_at != null || alert.severity === "critical";
const lasted = (alert) => duration((alert.end ?? nowSeconds()) - alert.start);

/** Those that page first, then the newest. The alerts of an incident are its `members`, and listed themselves only while they outlast it. */
export function grouped(alerts) {
  const ids = new Set(alerts.map((alert) => alert.id));
  const members = Map.groupBy(alerts.filter((alert) => ids.has(alert.part_of)), (alert) => alert.part_of);
  const pages = (alert) => alert.active && alert.severity === "critical";
  return alerts
    .filter((alert) => !ids.has(alert.incident))
    .map((alert) => ({ ...alert, members: members.get(alert.id) ?? [] }))
    .sort((a, b) => pages(b) - pages(a) || b.active - a.active || b.start - a.start);
}

function where(alert) {
  if (alert.kind !== "fleet") return alert.entity === ITSELF ? "Sentinel" : alert.entity;
  const size = alert.size ?? alert.members?.length;
  return size ? counted(size, "entity", "entities") : "Many entities";
}

/** What was seen in a blamed series, as words that follow its name. */
function seen({ finding, sibling, observed, expected, per_day }) {
  const isAbove = observed >= expected;
  if (finding === "drift") return `drifting ${per_day < 0 ? "down" : "up"}`;
  if (finding === "leap") return `jumped ${isAbove ? "up" : "down"}`;
  if (finding === "sibling") return ["out of step with ", sibling ? nameOf(sibling) : "its sibling"];
  if (finding === "peer") return `${isAbove ? "above" : "below"} its peers`;
  if (finding === "mode") return "outside its usual modes";
  return SPELLS[finding] ?? `${isAbove ? "above" : "below"} normal`;
}

function what(alert) {
  const [worst, ...others] = alert.blame;
  if (alert.kind === "fleet") return alert.members?.[0]?.kind === "silence" ? "fell silent together" : "went wrong together";
  if (alert.kind === "silence") return alert.entity === ITSELF ? "misses entities of its history" : "stopped reporting";
  if (alert.kind === "broker") return "lost the broker";
  if (alert.kind === "model" || !worst) return alert.kind === "model" ? "a taught model disagrees" : "unusual";
  if (worst.seconds_left != null) return [nameOf(worst.series), ` runs out in ${duration(worst.seconds_left)}`];
  return [nameOf(worst.series), " ", seen(worst), others.length > 0 && `, with ${others.length} more series`];
}

function headline(alert, place = nameOf(where(alert))) {
  if (alert.kind === "fleet" && alert.title) return nameOf(alert.title);
  return [h("b", place), alert.blame.length || alert.kind === "model" ? ": " : " ", what(alert)];
}

function when(alert) {
  return alert.active ? `since ${moment(alert.start)} (${lasted(alert)})` : `${moment(alert.start)}, for ${lasted(alert)}`;
}

function marks(alert) {
  return [
    pill(alert.active ? alert.severity : `${alert.severity}.faded`, alert.severity),
    alertMutePill(alert),
    alert.accepted && pill("info", "accepted as the new normal"),
    alert.feedback && pill("plain", `marked ${alert.feedback}`),
    eventPill(alert),
    alert.cause ? pill("info", nameOf(alert.cause)) : alert.likely_cause && pill("plain", ["likely ", nameOf(alert.likely_cause)]),
  ];
}

/** The alert whose chart stands for this one. */
export const charted = (alert) => alert.members?.find((one) => one.entity === alert.timeline[0]?.entity) ?? alert.members?.[0] ?? alert;

const chartTitle = (alert, { series }) => (alert.members?.length ? `${charted(alert).entity} · ${series}` : series);

export function alertCard(alert, chart) {
  const members = alert.members.slice(0, MEMBERS_ON_A_CARD);
  const others = (alert.size ?? alert.members.length) - members.length;
  return h(`article.card.alert.${toneOf(alert)}`, { key: alert.id },
    h(".story",
      h("p.marks", marks(alert), h("span", `${KINDS[alert.kind] ?? alert.kind} · ${when(alert)}`)),
      h("h3", h("a", { href: alertLink(alert.id) }, headline(alert))),
      h("p.summary", nameOf(alert.summary)),
      members.length > 0 && h("p.chips",
        members.map((member) => h("a", { href: alertLink(member.id), key: member.id }, nameOf(member.entity), entityMutedUntil(member.entity) && " (muted)")),
        others > 0 && h("span", `and ${whole(others)} more`),
      ),
    ),
    chart && alertChart(chart, charted(alert), chartTitle(alert, chart)),
  );
}

export function alertTable(alerts, ui, field = "alerts", first = 50) {
  const shown = alerts.slice(0, ui[field] ?? first);
  const state = (alert) => [marks(alert), alert.active && !ui.isPast && pill("info", "open")];
  const columns = [
    ["Alert", (alert) => [h("a.row", { href: alertLink(alert.id) }, headline(alert)), h("p.marks.narrow", state(alert))]],
    ["Severity", (alert) => h("span.marks", state(alert)), "wide"],
    ["Score", (alert) => number(alert.score), "number.wide"],
    ["Began", (alert) => moment(alert.start), "number.loose"],
    ["Lasted", (alert) => (alert.active && ui.isPast ? "to the end" : lasted(alert)), "number"],
  ];
  return [table(columns, shown, (alert) => alert.id), showMore(ui, field, shown.length, alerts.length)];
}

const FILTERS = [["", "All alerts"], ["paged", "That paged"], ["unpaged", "That did not page"], ["open", "Open ones"]];
const passes = (alert, show) => ({ paged: hasPaged(alert), unpaged: !hasPaged(alert) && !alert.incident, open: alert.active })[show] ?? true;

export function alertsView(alerts, ui, detail) {
  const text = (alert) => [alert.entity, alert.summary, alert.cause ?? alert.likely_cause, ...Object.values(alert.labels)].join(" ");
  const found = grouped(alerts.filter((alert) => holds(text(alert), ui.search))).filter((alert) => passes(alert, ui.show));
  const list = found.length ? alertTable(found, ui) : nothing(alerts.length || ui.show || ui.until ? "No alert matches." : "There has been no alert.");
  const oninput = (event) => ui.set({ until: event.target.value });
  const until = !ui.isPast && h("label", "Up to ", h("input", { type: "datetime-local", value: ui.until, oninput }));
  const tools = h(".tools", until, choice(ui, "show", "Which alerts", FILTERS), searchBox(ui, "Search alerts"));
  return { title: "Alerts", body: [heading("Alerts", detail), section("Newest first", tools, list)] };
}

/** The usual range as a stretch of a line, and the observed value as a dot on it. */
function gauge({ observed, low, high }) {
  const [least, most] = [Math.min(observed, low), Math.max(observed, high)];
  const place = (value) => `${((100 * (value - least)) / (most - least || 1)).toFixed(1)}%`;
  return h("span.gauge", { vars: { "--low": place(low), "--high": place(high), "--observed": place(observed) } });
}

function howFar({ observed, expected, high, seconds_left, seconds, per_day, unit }) {
  if (seconds_left != null) return `${duration(seconds_left)} left`;
  if (seconds != null) return `for ${duration(seconds)}`;
  if (per_day != null) return `${per_day > 0 ? "+" : ""}${quantity(per_day, unit)} a day`;
  const times = Math.abs(observed - expected) / (high - expected);
  return times < 1e4 ? `${number(times, 2)}× the usual distance` : "far outside";
}

function blameTable(blame) {
  const texts = (one) => distinct([one.observed, one.expected, one.low, one.high], one.unit);
  const isForecast = blame[0].seconds_left != null;
  const columns = [
    ["Series", (one) => [h("b", nameOf(one.series)), !isForecast && h("p.marks", h("span", seen(one)))]],
    ["Observed", (one) => h("b.stray", texts(one)[0]), "number"],
    [isForecast ? "Limit" : "Expected", (one) => texts(one)[1], isForecast ? "number" : "number.wide"],
    !isForecast && ["Usual range", (one) => texts(one).slice(2).join(" to "), "number.wide"],
    !isForecast && ["", (one) => !SPELLS[one.finding] && gauge(one), "wide"],
    ["How far", howFar],
  ];
  return table(columns.filter(Boolean), blame, (one) => one.series);
}

/** `alert.members` are an incident's; `charts` are those of `charted(alert)`; `actions` are the buttons, if any. */
export function alertView(alert, charts, ui, actions) {
  const members = alert.members ?? [];
  const place = isAboutAnEntity(alert) ? h("a", { href: entityLink(alert.entity) }, nameOf(alert.entity)) : where(alert);
  const isUnended = alert.active && ui.isPast;
  const body = [
    h("header.heading",
      h("p.marks", marks(alert), h("span", `${KINDS[alert.kind] ?? alert.kind} · ${alert.active ? "open" : "closed"}`)),
      h("h1.headline", headline(alert, place)),
      !alert.timeline.length && h("p.lead", nameOf(alert.summary)),
      nextSteps(alert, ui),
    ),
    alert.part_of && note("info", "This is part of ", h("a", { href: alertLink(alert.part_of) }, "an incident on many entities"),
      alert.grew_into ? ", which goes on with its page." : alert.incident && alert.paged_at == null ? ", which pages in its place." : ", and it outlasted that."),
    alert.accepted && note("info", "This did not recover. It lasted, and was accepted as the new normal."),
    alert.historical && !ui.isPast && note("info", "This was found in history that arrived over a day late, so nobody was notified."),
    actions,
    tiles([
      ["Began", moment(alert.start)],
      alert.paged_at != null && [alert.grew_from ? "First paged" : "Became critical", moment(alert.paged_at)],
      !alert.active && [alert.accepted ? "Accepted" : "Ended", moment(alert.end)],
      [alert.active && !isUnended ? "Open for" : "Lasted", isUnended ? "to the end" : lasted(alert)],
      alert.score != null && ["Worst score", number(alert.score)],
    ]),
    timelineSection(alert),
    alert.blame.length > 0 && section("To blame", null, blameTable(alert.blame)),
    charts.length > 0 && section("Around the alert", chartLegend(),
      h(".charts.single", charts.map((chart) => alertChart(chart, charted(alert), chartTitle(alert, chart)))),
    ),
    !charts.length && alert.blame.length > 0 && note("plain", "No chart was kept for this alert."),
    members.length > 0 && section("Its alerts", null, alertTable(members, ui)),
  ];
  return { title: `Alert on ${where(alert)}`, body };
}
