// What is arriving, how it is read, and what was rejected.
import { h } from "../dom.js";
import { ago, counted, entityLink, whole } from "../format.js";
import { heading, holds, nameOf, note, nothing, pill, searchBox, section, showMore, table, tiles } from "../parts.js";
import { howToSend } from "./overview.js";

const LISTED = 40; // entities of a topic, and series of an entity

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

function topicCell(topic) {
  const refusal = ([reason, { count, detail }]) =>
    h("p.marks", pill("critical", `${whole(count)} ${inWords(reason)}`), nameOf(detail));
  return [h("b", nameOf(topic.topic)), Object.entries(topic.refusals).map(refusal), readAs(topic)];
}

export function inputsView({ messages, rejected, partial, topics }, ui) {
  const reasons = Object.entries(rejected).filter(([, count]) => count > 0).sort((a, b) => b[1] - a[1]);
  const found = topics.filter((topic) => holds(`${topic.topic} ${Object.keys(topic.entities).join(" ")}`, ui.search));
  const shown = found.slice(0, ui.topics ?? 50);
  const columns = [
    ["Topic", topicCell],
    ["Read as", (topic) => topic.formats.map(inWords).join(", ") || "–"],
    ["Last sampled", (topic) => ago(topic.last_seen), "number.wide"],
  ];
  const body = [
    heading("Inputs", messages ? "Since Sentinel started" : "No message has arrived."),
    tiles([
      ["Messages", whole(messages)],
      ["Topics", whole(topics.length) + (partial ? "+" : "")],
      ...(reasons.length ? reasons.map(([reason, count]) => [`Rejected: ${inWords(reason)}`, whole(count)]) : [["Rejected", "0"]]),
    ]),
    !topics.length ? howToSend() : section("Topics", searchBox(ui, "Search topics"),
      shown.length ? table(columns, shown, (topic) => topic.topic) : nothing("No topic matches."),
      showMore(ui, "topics", shown.length, found.length),
      partial && note("plain", "There are more topics or series than are listed."),
    ),
  ];
  return { title: "Inputs", body };
}
