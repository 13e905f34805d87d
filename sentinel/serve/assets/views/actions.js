// What a person can say about an alert, an entity or a visitor.
import { post } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { choice, nameOf } from "../parts.js";
import { isAboutAnEntity } from "./alerts.js";
import { entityMutedUntil } from "./mute_marks.js";

const MUTE_SECONDS = 3600;
const MUTE_LENGTHS = [["", "for an hour"], ["14400", "for 4 hours"], ["86400", "for a day"], ["604800", "for a week"]];
const PROMISES = {
  anomaly: "this pattern stops paging.",
  silence: "a silence up to half again as long as this one will not page.",
  fleet: "this pattern stops paging on these entities.",
};

/** Whether it worked. */
async function send(ui, path, body, done) {
  const error = await post(path, body).then(() => null, (failure) => failure);
  ui.set({ outcome: error ? `That did not work: ${error.message}` : done, failed: Boolean(error), retiring: false });
  return !error;
}

const sendMute = (ui, entity, seconds) =>
  send(ui, "api/mute", { entity, seconds }, seconds ? "Its alerts still show, but do not page." : "It can page again.");

export const outcomeOf = (ui) => h(`p.outcome.${ui.failed ? "failed" : ""}`, { role: "status" }, ui.outcome);

/** For a mute as the API lists it. */
export function endButton({ kind, subject }, ui) {
  if (kind !== "maintenance") return h("button", { onclick: () => sendMute(ui, subject, 0) }, "Unmute");
  return h("button", { onclick: () => send(ui, "api/maintenance", { match: subject, seconds: 0 }, "The maintenance is over.") }, "End");
}

const unmuteButton = (ui, subject, until) =>
  until && h("button", { onclick: () => sendMute(ui, subject, 0) }, `Unmute (muted until ${moment(until)})`);

const retireButton = (ui) => h("button", { key: "retire", onclick: () => ui.set({ retiring: true }) }, "Retire…");

/** It cannot be undone, so it is asked twice, in another place. */
function retireQuestion(ui, entity) {
  async function retire() {
    if (await send(ui, "api/forget", { entity }, "It is retired.")) ui.set({ retired: true });
  }
  return ui.retiring && h(".note.warning.question",
    h("p", "Retire ", h("b", nameOf(entity)), "? Its alerts close, and all that was learned of it is dropped. If it reports again, it starts afresh."),
    h(".buttons", h("button.grave", { onclick: retire }, "Retire it"), h("button", { onclick: () => ui.set({ retiring: false }) }, "Keep it")),
  );
}

export function entityActions(entity, ui) {
  const until = entityMutedUntil(entity);
  return h(".actions",
    h(".buttons",
      h("button", { onclick: () => sendMute(ui, entity, Number(ui.length || MUTE_SECONDS)), "aria-pressed": String(!!until) }, "Mute"),
      choice(ui, "length", "How long to mute", MUTE_LENGTHS),
      retireButton(ui),
      unmuteButton(ui, entity, until),
    ),
    retireQuestion(ui, entity),
    outcomeOf(ui),
  );
}

export function visitorActions({ site, visitor, known }, ui) {
  const mark = (known, done) => send(ui, "api/visitor/known", { site, visitor, known }, done);
  async function forget() {
    ui.isForgetting = false;
    if (await send(ui, "api/visitor/forget", { site, visitor }, "")) location.hash = `#/visitors/${encodeURIComponent(site)}`;
  }
  return h(".actions",
    h(".buttons",
      h("button", { onclick: () => mark(true, "Marked as known: it is neither flagged nor blocked."), "aria-pressed": String(known) }, "Mark as known"),
      h("button", { onclick: () => ui.set({ isForgetting: true }) }, "Forget this visitor"),
      ui.isForgetting && h("button", { onclick: forget }, "Yes, erase it and its evidence"),
      known && h("button", { onclick: () => mark(false, "The mark is withdrawn.") }, "Undo the mark"),
    ),
    outcomeOf(ui),
  );
}

export function alertActions(alert, mutedUntil, ui) {
  const tell = (body, done) => send(ui, `api/alerts/${encodeURIComponent(alert.id)}/feedback`, body, done);
  const verdict = (feedback, label, done) =>
    h("button", { onclick: () => tell({ feedback }, done), "aria-pressed": String(alert.feedback === feedback) }, label);

  function nameCause(event) {
    event.preventDefault();
    const cause = event.target.elements.cause.value.trim();
    const noted = alert.blame.length ? "Alerts like this one will carry that cause." : "The cause is noted.";
    tell({ cause }, cause ? noted : "The cause is withdrawn.");
  }

  return h(".actions",
    h(".buttons",
      verdict("normal", "This is normal", `Marked as normal: ${PROMISES[alert.kind] ?? "this alert stops paging, but the next one will."}`),
      verdict("real", "This was real", "Marked as real: it stays out of the baseline."),
      // No button is a toggle or gives its place to another, so a second tap undoes nothing.
      h("button", { onclick: () => sendMute(ui, alert.id, MUTE_SECONDS), "aria-pressed": String(!!mutedUntil) }, "Mute for an hour"),
      unmuteButton(ui, alert.id, mutedUntil),
      alert.feedback && h("button", { onclick: () => tell({ feedback: "" }, "The mark is withdrawn.") }, "Undo the mark"),
      alert.kind === "silence" && alert.active && isAboutAnEntity(alert) && retireButton(ui),
      h("form", { onsubmit: nameCause },
        h("input", { name: "cause", value: alert.cause, placeholder: "Name the cause", "aria-label": "Cause" }),
        h("button", "Save"),
      ),
    ),
    retireQuestion(ui, alert.entity),
    outcomeOf(ui),
  );
}
