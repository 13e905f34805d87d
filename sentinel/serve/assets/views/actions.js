// What a person can say about an alert or a visitor.
import { post } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";

const MUTE_SECONDS = 3600;
const PROMISES = {
  anomaly: "this pattern stops paging.",
  silence: "a silence up to half again as long as this one will not page.",
  fleet: "this pattern stops paging on these entities.",
};

/** Posts, shows how that went, and says whether it worked. */
const sender = (ui) => async (path, body, done) => {
  try {
    await post(path, body);
    ui.set({ outcome: done, failed: false });
  } catch (error) {
    ui.set({ outcome: `That did not work: ${error.message}`, failed: true });
  }
  return !ui.failed;
};

const outcomeOf = (ui) => h(`p.outcome.${ui.failed ? "failed" : ""}`, { role: "status" }, ui.outcome);

export function visitorActions({ site, visitor, known }, ui) {
  const send = sender(ui);
  const mark = (known, done) => send("api/visitor/known", { site, visitor, known }, done);
  async function forget() {
    ui.isForgetting = false;
    if (await send("api/visitor/forget", { site, visitor }, "")) location.hash = `#/visitors/${encodeURIComponent(site)}`;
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
  const send = sender(ui);
  const tell = (body, done) => send(`api/alerts/${encodeURIComponent(alert.id)}/feedback`, body, done);
  const verdict = (feedback, label, done) =>
    h("button", { onclick: () => tell({ feedback }, done), "aria-pressed": String(alert.feedback === feedback) }, label);
  const mute = (seconds, done) => send("api/mute", { entity: alert.id, seconds }, done);

  function nameCause(event) {
    event.preventDefault();
    const cause = event.target.elements.cause.value.trim();
    tell({ cause }, cause ? "Alerts like this one will carry that cause." : "The cause is withdrawn.");
  }

  return h(".actions",
    h(".buttons",
      verdict("normal", "This is normal", `Marked as normal: ${PROMISES[alert.kind] ?? "this alert stops paging, but the next one will."}`),
      verdict("real", "This was real", "Marked as real: it stays out of the baseline."),
      // No button is a toggle or gives its place to another, so a second tap undoes nothing.
      h("button", { onclick: () => mute(MUTE_SECONDS, "Its alerts still show, but do not page for an hour."), "aria-pressed": String(!!mutedUntil) }, "Mute for an hour"),
      mutedUntil && h("button", { onclick: () => mute(0, "It can page again.") }, `Unmute (muted until ${moment(mutedUntil)})`),
      alert.feedback && h("button", { onclick: () => tell({ feedback: "" }, "The mark is withdrawn.") }, "Undo the mark"),
      alert.kind === "anomaly" && h("form", { onsubmit: nameCause },
        h("input", { name: "cause", value: alert.cause, placeholder: "Name the cause", "aria-label": "Cause" }),
        h("button", "Save"),
      ),
    ),
    outcomeOf(ui),
  );
}
