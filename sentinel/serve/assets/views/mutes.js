// Everything that keeps pages back, in one place.
import { h } from "../dom.js";
import { alertLink, counted, duration, entityLink, moment, nowSeconds } from "../format.js";
import { heading, holds, nameOf, nothing, searchBox, section, showMore, table } from "../parts.js";
import { endButton, outcomeOf } from "./actions.js";
import { allMutes } from "./mute_marks.js";

function subjectOf({ kind, subject, entities }) {
  if (kind === "maintenance") return ["Maintenance of ", h("b", nameOf(subject))];
  if (kind === "incident") return h("a", { href: alertLink(subject) }, `An incident on ${counted(entities.length, "entity", "entities")}`);
  return h("a", { href: entityLink(subject) }, h("b", nameOf(subject)));
}

export function mutesView(ui) {
  const mutes = allMutes();
  const found = mutes.filter((mute) => holds([mute.subject, ...mute.entities].join(" "), ui.search));
  const shown = found.slice(0, ui.mutes ?? 50);
  const columns = [
    ["Muted", subjectOf],
    ["Open alerts", (mute) => (mute.kind === "maintenance" ? "–" : mute.alerts.length), "number.wide"],
    ["Until", (mute) => `${moment(mute.until)} (${duration(mute.until - nowSeconds())})`, "number.loose"],
    ["", (mute) => endButton(mute, ui), "number"],
  ];
  const none = mutes.length ? "No mute matches." : "Nothing is muted. An entity's page and an alert's have the buttons.";
  const body = [
    heading("Mutes", "Their alerts still show, but do not page"),
    outcomeOf(ui),
    section("Ending soonest first", searchBox(ui, "Search mutes"),
      shown.length ? table(columns, shown, (mute) => `${mute.kind} ${mute.subject}`) : nothing(none),
      showMore(ui, "mutes", shown.length, found.length),
    ),
  ];
  return { title: "Mutes", body };
}
