// The first thing a person sees: what is wrong, and then everything else by score.
import { chartLegend } from "../chart.js";
import { h } from "../dom.js";
import { ago, counted, entityLink, percent, whole } from "../format.js";
import { bar, command, heading, nameOf, nothing, scoreBar, searchBox, section, showMore, table } from "../parts.js";
import { alertCard, alertTable } from "./alerts.js";
import { entityMarks } from "./entity.js";

const FIRST_CARDS = 10;
const MOST_ENTITIES = 1600; // on screen; the search finds the others

export function howToSend() {
  const way = (title, text, line) => h(".card.way", h("h3", title), h("p", text), command(line));
  return h(".ways",
    way("Send a reading", "Any numbers, as JSON, to the broker that Sentinel listens to. The topic names the entity.",
      `mosquitto_pub -t metrics/web1 -m '{"cpu": 0.4}'`),
    way("Use your Prometheus", "Add this to prometheus.yml. OpenTelemetry goes to /v1/metrics.",
      `remote_write: [{url: "${location.origin}/api/v1/write"}]`),
    way("Watch a machine", "This publishes the machine's own metrics. Telegraf and collectd work as they are.",
      "sentinel publish --broker mqtt://HOST:1883"),
    way("Just look", "A simulated fleet goes through a few incidents, and nothing is kept.",
      "sentinel demo --listen 127.0.0.1:9465"),
  );
}

function progressOrScore({ score, progress }) {
  if (score != null) return scoreBar(score);
  return h("span.meter", bar(progress, "learning"), h("span.muted", `learning ${percent(progress)}`));
}

function entityTable({ entities, total }, ui) {
  if (!entities.length) return nothing("No entity matches.");
  const columns = [
    ["Entity", (one) => h("span.marks", h("a.row", { href: entityLink(one.entity) }, h("b", nameOf(one.entity))), entityMarks(one))],
    ["Score", progressOrScore],
    ["Recent peak", (one) => one.recent_score?.toFixed(2) ?? "–", "number.wide"],
    ["Series", (one) => whole(one.series_count), "number.wide"],
    ["Last sample", (one) => ago(one.last_sample), "number.wide"],
  ];
  return [table(columns, entities, (one) => one.entity), showMore(ui, "entities", entities.length, total, MOST_ENTITIES)];
}

/** `open` and `closed` are grouped alerts; `fleet` is the listing of all entities, and `found` that of the search. */
export function overview({ open, closed, charts, fleet, found }, ui) {
  if (!fleet.total && !open.length) {
    const hint = ["Sentinel learns whatever arrives. ", h("a", { href: "#/inputs" }, "Inputs"), " shows what it could not read."];
    return { title: "No data yet", body: [heading("No data yet", hint), howToSend()] };
  }
  const paging = open.filter((alert) => alert.severity === "critical").length;
  const calm = fleet.learning === fleet.total ? "Learning what is normal" : "All quiet";
  const title = open.length ? counted(open.length, "open alert") : calm;
  const tone = paging ? "critical" : open.length ? "warning" : fleet.learning === fleet.total ? "info" : "good";
  const cards = open.slice(0, ui.cards ?? FIRST_CARDS);
  const body = [
    h(".section-head",
      heading([h(`span.dot.${tone}`), title],
        open.length > 0 && (paging ? `${whole(paging)} paging` : "none paging"),
        counted(fleet.total, "entity", "entities"),
        fleet.learning > 0 && `${whole(fleet.learning)} still learning`,
      ),
      open.length > 0 && chartLegend(),
    ),
    h(".cards", cards.map((alert) => alertCard(alert, charts.get(alert.id)))),
    showMore(ui, "cards", cards.length, open.length),
    closed.length > 0 && section("Recently closed", h("a", { href: "#/alerts" }, "All alerts"), alertTable(closed.slice(0, 3), ui)),
    section("Entities", searchBox(ui, "Search entities"), entityTable(found, ui)),
  ];
  return { title, body };
}
