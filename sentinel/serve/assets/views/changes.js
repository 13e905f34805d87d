// "What changed?": the series that were furthest from their usual in a span of time, whether or not they alerted.
import { get } from "../api.js";
import { h } from "../dom.js";
import { changesLink, counted, entityLink, moment, nowSeconds } from "../format.js";
import { bar, heading, nameOf, note, nothing, section, table } from "../parts.js";
import { entityMutePill } from "./mute_marks.js";

const RECENT = [[900, "15 minutes"], [3600, "Hour"], [6 * 3600, "6 hours"], [86400, "Day"], [7 * 86400, "Week"]];
const MOST_CHANGES = 100;
const FRESH_FOR = 60; // seconds; ranking a large fleet is too much work for every refresh

/** The subject is `SINCE-UNTIL`, or how many seconds back from now. */
function spanOf(subject) {
  const [, since, until] = subject.match(/^(\d+)-(\d+)$/) ?? [];
  if (since) return { since: Math.min(since, until), until: Math.max(since, until) };
  const back = Number(subject) > 0 ? Math.min(Number(subject), nowSeconds()) : 3600;
  return { since: nowSeconds() - back, back };
}

/** As a field for a date and time takes it, in the browser's zone. */
function asLocal(time) {
  return new Date(1000 * (time - 60 * new Date(1000 * time).getTimezoneOffset())).toISOString().slice(0, 16);
}

function spanForm({ since, until }, back) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = changesLink(...["since", "until"].map((name) => new Date(event.target[name].value) / 1000));
  };
  const field = (label, name, time) =>
    h("label", label, h("input", { type: "datetime-local", name, required: "required", min: "1971-01-01T00:00", max: "2999-01-01T00:00", value: asLocal(time), stays: true }));
  const recent = ([seconds, words]) => h("a.button", { href: `#/changes/${seconds}`, "aria-current": seconds === back && "true" }, words);
  return h(".spans",
    h("p", h("span", "The last"), RECENT.map(recent)),
    h("form", { onsubmit }, field("From", "since", since), field("To", "until", until), h("button", "Show")),
  );
}

function changesTable(changes) {
  const from = (one) => (one.is_hourly ? "about " : "") + moment(one.onset);
  const what = (one) => [
    h("a", { href: `${entityLink(one.entity)}?search=${encodeURIComponent(one.series)}` }, h("b", nameOf(one.entity)), ": ", nameOf(one.series)),
    h("p.marks", entityMutePill(one.entity), h("span", one.summary), h("span.narrow", from(one))),
  ];
  const size = (one) => h("span.meter", bar(one.score / changes[0].score), h("span", one.score.toFixed(1)));
  const columns = [["What", what], ["From", from, "number.wide"], ["Score", size]];
  return table(columns, changes, (one) => `${one.entity} ${one.series}`);
}

export async function changesView(subject, ui) {
  const { back, ...span } = spanOf(subject);
  if (!(nowSeconds() - ui.rankedAt < FRESH_FOR)) {
    ui.ranked = await get("api/changes", { ...span, limit: MOST_CHANGES });
    ui.rankedAt = nowSeconds();
  }
  const { since, until, searched, changes } = ui.ranked;
  const body = [
    heading("What changed?", `${moment(since)} to ${moment(until)}`, counted(searched, "series", "series")),
    spanForm(ui.ranked, back),
    until < nowSeconds() - 14 * 86400 && note("plain", "A series remembers only two weeks. Alerts are kept for longer."),
    section("Furthest from the usual first", null, changes.length ? changesTable(changes) : nothing("Nothing stands out in this span.")),
  ];
  return { title: "What changed?", body };
}
