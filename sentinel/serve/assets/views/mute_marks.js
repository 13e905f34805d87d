// Which entities and alerts are muted, for every view that shows one. In a report, none is.
import { moment } from "../format.js";
import { pill } from "../parts.js";

let mutesNow = [];
let mutedEntities = new Map();
let mutedAlerts = new Map();

/** `mutes` are as the API lists them, those that end last at the end. */
export function knowMutes(mutes) {
  const byEach = (field) => new Map(mutes.flatMap((mute) => mute[field].map((name) => [name, mute.until])));
  [mutesNow, mutedEntities, mutedAlerts] = [mutes, byEach("entities"), byEach("alerts")];
}

export const allMutes = () => mutesNow;
export const entityMutedUntil = (name) => mutedEntities.get(name);

const mutePill = (until) => until && pill("plain.muting", `muted until ${moment(until)}`);
export const entityMutePill = (name) => mutePill(mutedEntities.get(name));
export const alertMutePill = (alert) => mutePill(mutedAlerts.get(alert.id));
