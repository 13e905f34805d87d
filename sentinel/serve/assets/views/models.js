// The models that users have declared, and the causes that they have named.
import { h } from "../dom.js";
import { counted, entityLink, percent, whole } from "../format.js";
import { command, heading, nameOf, note, nothing, pill, searchBox, section, showMore, table } from "../parts.js";
import { number, quantity } from "../quantities.js";
import { entityMutePill } from "./mute_marks.js";

const MOST_MODEL_ENTITIES = 800; // on screen; the search finds the others
const EXAMPLE_MODEL = `[[model]]
name = "load"
kind = "linear"
entity = "web*"
inputs = ["requests"]
target = "cpu"`;

function coefficients(cells) {
  const pairs = cells.map((cell) => [h("dt", nameOf(`${cell.table}: ${cell.row}, ${cell.column}`)), h("dd", number(cell.value))]);
  return cells.length > 0 && h("details", h("summary", "What it has learned"), h("dl.pairs", pairs));
}

const MEASURES = { gaussian: "score", kmeans: "distance" }; // which these have in the place of an error

function resultColumns(model) {
  const unit = (one) => model.unit + (one.rates.includes(model.target) ? "/s" : "");
  const prediction = ["Prediction", (one) => (one.label == null ? quantity(one.prediction, unit(one)) : nameOf(one.label)), "number.loose"];
  if (model.classifies) {
    return [
      prediction,
      ["Last checked", (one) => (one.error == null ? "–" : one.error ? "wrong" : "right"), "number.wide"],
      ["Wrong of late", (one) => (one.typical_error == null ? "–" : percent(one.typical_error)), "number"],
    ];
  }
  const measure = MEASURES[model.kind];
  return [
    model.kind === "gaussian" ? ["Verdict", (one) => (one.prediction == null ? "–" : one.prediction ? "unusual" : "usual"), "number"] : prediction,
    [measure ? `Latest ${measure}` : "Error", (one) => quantity(one.error, unit(one)), "number"],
    [`Typical ${measure ?? "error"}`, (one) => quantity(one.typical_error, unit(one)), "number.wide"],
  ];
}

/** What keeps it from learning of some entities, or of any. */
function faultNotes({ unknown, target, match, left_out, max_entities }) {
  const unsent = ([name, like]) => note("warning",
    "No entity that matches ", nameOf(match), ` has sent the ${name === target ? "target" : "input"} `, h("b", nameOf(name)), ".",
    like && [" Did you mean ", h("b", nameOf(like)), "?"],
  );
  return [
    Object.entries(unknown).map(unsent),
    left_out > 0 && note("warning",
      `${counted(left_out, "more entity has", "more entities have")} no model, since max_entities is ${whole(max_entities)}. Raise it in this model's block.`),
  ];
}

function modelSection(model, ui) {
  const waiting = ({ missing, gathered }) => (missing.length
    ? pill("warning", ["has never sent ", nameOf(missing.join(", "))])
    : pill("plain", `has ${whole(gathered)} of its first ${counted(model.warm_up_rows, "row")}`));
  const who = (one) => [
    h("span.marks",
      h("a", { href: entityLink(one.entity) }, h("b", nameOf(one.entity))),
      one.alerting && pill("warning", "alerting"),
      entityMutePill(one.entity),
      (!one.rows || (one.missing.length > 0 && one.prediction == null)) && waiting(one),
      one.rates.length > 0 && pill("plain", [nameOf(one.rates.join(", ")), " per second"]),
      one.drifts > 0 && pill("plain", counted(one.drifts, "drift")),
    ),
    one.problem && h("p.summary.stray", nameOf(one.problem)),
    coefficients(one.coefficients),
  ];
  const columns = [["Entity", who], ...resultColumns(model), ["Rows learned", (one) => whole(one.rows), "number.wide"]];
  const task = `${model.target == null ? "over" : `${model.target} from`} ${model.inputs.join(", ")}, on ${model.match}`;
  return section(model.model, h("p.marks", pill("info", model.kind), nameOf(task)),
    faultNotes(model),
    model.total ? table(columns, model.entities, (one) => one.entity) : ui.search && nothing("No entity matches."),
    model.classifies && model.total > 0 && h("p.summary", "Each time the target arrives, it is checked against the class that was predicted. The share is of the last 500 or so."),
    showMore(ui, "entities", model.entities.length, model.total, MOST_MODEL_ENTITIES),
  );
}

export function modelsView({ models, causes }, ui) {
  const how = h(".card.way",
    h("h3", "Teach Sentinel a relation that you know"),
    h("p", "Detection needs none. A block like this in the settings adds a model that learns from the stream."),
    command(EXAMPLE_MODEL),
  );
  const causeColumns = [["Cause", (one) => nameOf(one.cause)], ["Alerts labelled", (one) => whole(one.alerts), "number"]];
  const body = [
    h(".section-head",
      heading("Taught models", models.length ? counted(models.length, "model") : "None is declared."),
      models.length > 0 && searchBox(ui, "Search entities"),
    ),
    models.length ? models.map((model) => modelSection(model, ui)) : how,
    causes.length > 0 && section("Named causes", null, table(causeColumns, causes, (one) => one.cause)),
  ];
  return { title: "Taught models", body };
}
