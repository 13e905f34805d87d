// The models that users have declared, and the causes that they have named.
import { h } from "../dom.js";
import { counted, entityLink, number, whole } from "../format.js";
import { command, heading, nameOf, nothing, pill, section, showMore, table } from "../parts.js";

const MOST_MODEL_ENTITIES = 800;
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

function modelSection(model, ui) {
  const who = (one) => [
    h("span.marks",
      h("a", { href: entityLink(one.entity) }, h("b", nameOf(one.entity))),
      one.alerting && pill("warning", "alerting"),
      !one.rows && pill("plain", `waits for ${counted(model.warm_up_rows, "row")}`),
      one.drifts > 0 && pill("plain", counted(one.drifts, "drift")),
    ),
    one.problem && h("p.summary.stray", nameOf(one.problem)),
    coefficients(one.coefficients),
  ];
  const columns = [
    ["Entity", who],
    ["Prediction", (one) => (one.label == null ? number(one.prediction) : nameOf(one.label)), "number.loose"],
    ["Error", (one) => number(one.error), "number"],
    ["Typical error", (one) => number(one.typical_error), "number.wide"],
    ["Rows learned", (one) => whole(one.rows), "number.wide"],
  ];
  const task = `${model.target == null ? "over" : `${model.target} from`} ${model.inputs.join(", ")}, on ${model.match}`;
  return section(model.model, h("p.marks", pill("info", model.kind), nameOf(task)),
    model.total ? table(columns, model.entities, (one) => one.entity) : nothing("No matching entity has sent these series yet."),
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
    heading("Taught models", models.length ? counted(models.length, "model") : "None is declared."),
    models.length ? models.map((model) => modelSection(model, ui)) : how,
    causes.length > 0 && section("Named causes", null, table(causeColumns, causes, (one) => one.cause)),
  ];
  return { title: "Taught models", body };
}
