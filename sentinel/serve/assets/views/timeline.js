// An incident's timeline: what moved first, and what followed. And where to look next, for any alert.
import { h } from "../dom.js";
import { changesLink, duration, entityLink, moment, whole } from "../format.js";
import { nameOf, pill, section } from "../parts.js";
import { entityMutePill } from "./mute_marks.js";

const HEAD_START = 59; // seconds; less may be no more than the order in which hosts report
const AROUND = [1800, 600]; // seconds before and after the start of an alert

/** A report has no daemon to ask what changed. */
export function nextSteps(alert, ui) {
  const start = alert.start + alert.clock_lag;
  return h("p.chips",
    alert.runbook && h("a", { href: alert.runbook, rel: "noreferrer" }, "Runbook"),
    !ui.isPast && h("a", { href: changesLink(start - AROUND[0], start + AROUND[1]) }, "What changed around then?"),
  );
}

function struck({ count, entity, group, group_size }) {
  const worst = h("a", { href: entityLink(entity) }, nameOf(entity));
  if (count === 1) return h("b", worst);
  const many = group ? [`${whole(count)} of ${whole(group_size)} in the group `, nameOf(group)] : `${whole(count)} entities`;
  return [h("b", many), ", such as ", worst];
}

export function timelineSection({ timeline }) {
  if (!timeline.length) return null;
  const first = timeline.find((step) => step.urgent) ?? timeline[0];
  const leads = first.urgent && timeline.some((step) => step.onset - first.onset >= HEAD_START);
  const item = (step) => h(`li.${step.urgent ? "urgent" : ""}`,
    h("p.marks",
      h("span", moment(step.onset)),
      step.onset > first.onset && h("span", `${duration(step.onset - first.onset)} later`),
      step === first && leads && pill("info", "moved first"),
      step.count === 1 && entityMutePill(step.entity),
    ),
    h("p", struck(step)),
    h("p.summary", nameOf(step.summary)),
  );
  return section("What moved, in order", null, h("ol.card.timeline", timeline.map(item)));
}
