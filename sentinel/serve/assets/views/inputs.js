// What is arriving, how it is read, and what was rejected.
import { h } from "../dom.js";
import { ago, counted, entityLink, moment, whole } from "../format.js";
import { command, heading, nameOf, note, nothing, pill, searchBox, section, showMore, table, tiles } from "../parts.js";
import { entityMutePill } from "./mute_marks.js";
import { howToSend } from "./overview.js";

const LISTED = 40; // entities of a topic, and series of an entity
const MOST_TOPICS = 320; // of a pattern on screen; the search finds the others
const ROUTINE = { ignored: "Ignored messages", retained: "Retained messages", skipped_value: "Values that were no number" };
const VALUE_REASONS = { late: "Late", duplicate: "Sent twice", future_time: "Dated in the future", series_limit: "Past the limit on series" };

const inWords = (name) => name.replaceAll("_", " ");

function someOf(items, draw) {
  return [items.slice(0, LISTED).map(draw), items.length > LISTED && h("span", `and ${whole(items.length - LISTED)} more`)];
}

function readAs({ entities }) {
  const entries = Object.entries(entities).map(([name, series]) => [name, Object.entries(series)]);
  if (!entries.length) return null;
  const count = entries.reduce((sum, [, series]) => sum + series.length, 0);
  const owner = entries.length === 1 ? nameOf(entries[0][0]) : counted(entries.length, "entity", "entities");
  const chip = ([name, kind]) => pill("plain", [nameOf(name), kind !== "gauge" && ` (${kind})`]);
  return h("details",
    h("summary", `${whole(count)} series of `, owner),
    someOf(entries, ([name, series]) => h("p.marks", h("a", { href: entityLink(name) }, nameOf(name)), someOf(series, chip))),
  );
}

function refusalLines([reason, { count, detail, time, is_fault, text }]) {
  const mark = pill(is_fault ? "critical" : "plain", `${whole(count)} ${inWords(reason)}`);
  return [h("p.marks", mark, nameOf(detail), h("span", `(${ago(time)})`)), text && command(text)];
}

function topicTable(topics) {
  const columns = [
    ["Topic", (topic) => [h("b", nameOf(topic.topic)), Object.entries(topic.refusals).map(refusalLines), readAs(topic)]],
    ["Read as", (topic) => topic.formats.map(inWords).join(", ") || "–"],
    ["Last sampled", (topic) => ago(topic.last_seen), "number.wide"],
  ];
  return table(columns, topics, (topic) => topic.topic);
}

const isFaulty = (topic) => Object.values(topic.refusals).some((refusal) => refusal.is_fault);

function patternGroup(group, byName, isOpen, ui) {
  const facts = [
    counted(group.total, "topic") + (group.partial ? " and more" : ""),
    group.entities > 0 && counted(group.entities, "entity", "entities"),
    ...group.formats.map(inWords),
    ago(group.last_seen),
  ];
  return h("details.card.group", { key: `${group.pattern} ${isOpen}`, open: isOpen && "open" },
    h("summary", h("b", nameOf(group.pattern)), group.faulty > 0 && pill("critical", `${whole(group.faulty)} at fault`), facts.filter(Boolean).join(" · ")),
    topicTable(group.topics.map((name) => byName.get(name))),
    showMore(ui, "topics", group.topics.length, group.total, MOST_TOPICS),
  );
}

function untimelySection(refused, untimely) {
  const how = ({ series, reason, time, latest_taken }) => [
    pill(time == null ? "plain" : "warning", inWords(reason)),
    nameOf(series),
    h("span", time == null ? "was taken again since" : `came dated ${moment(time)}, after a value of ${moment(latest_taken)}`),
  ];
  const columns = [
    ["Entity", (one) => [h("a", { href: entityLink(one.entity) }, h("b", nameOf(one.entity))), h("p.marks", entityMutePill(one.entity), how(one))]],
    ["Values", (one) => whole(one.values), "number"],
  ];
  const figures = Object.entries(refused).map(([reason, count]) => [VALUE_REASONS[reason] ?? inWords(reason), whole(count)]);
  return figures.length > 0 && section("Values that were read but not used", h("span.muted", "Over all runs"),
    tiles(figures),
    untimely.length > 0 && table(columns, untimely, (one) => one.entity),
  );
}

export function inputsView({ messages, rejected, partial, patterns, topics, refused_values, untimely }, ui) {
  const reasons = Object.entries(rejected).sort((a, b) => b[1] - a[1]);
  const [faulty, byName] = [topics.filter(isFaulty), new Map(topics.map((topic) => [topic.topic, topic]))];
  const [faults, groups] = [faulty.slice(0, ui.faults ?? 10), patterns.slice(0, ui.patterns ?? 30)];
  const sum = (field) => patterns.reduce((all, group) => all + group[field], 0);
  const isOpen = (group) => Boolean(ui.search) || (patterns.length === 1 && !group.faulty);
  const body = [
    h(".section-head", heading("Inputs", messages ? "Since Sentinel started" : "No message has arrived."), searchBox(ui, "Search topics")),
    tiles([
      ["Messages", whole(messages)],
      ["Topics", whole(sum("total")) + (partial ? "+" : "")],
      ...(reasons.length ? reasons.map(([reason, count]) => [ROUTINE[reason] ?? `Rejected: ${inWords(reason)}`, whole(count)]) : [["Rejected", "0"]]),
    ]),
    faults.length > 0 && section("Faults", h("span.muted", counted(sum("faulty"), "topic")),
      topicTable(faults),
      showMore(ui, "faults", faults.length, faulty.length),
    ),
    untimelySection(refused_values, untimely),
    !messages ? howToSend() : section("Topics by pattern", null,
      groups.length ? groups.map((group) => patternGroup(group, byName, isOpen(group), ui)) : nothing("No topic matches."),
      showMore(ui, "patterns", groups.length, patterns.length),
      partial && note("plain", "There are more topics or series than are listed. All of them are read."),
    ),
  ];
  return { title: "Inputs", body };
}
