// Deploys and other events: their marks on a chart, their name in an alert, and their list.
import { h } from "../dom.js";
import { duration, moment } from "../format.js";
import { nameOf, pill, section, showMore, table } from "../parts.js";

const ROOM_FOR_A_NAME = 70; // pixels

const eventTitle = ({ kind, text }) => `${kind} ${text}`.trim();

/** A line for each event in a uPlot's range, named where the next one leaves room. */
export function markEvents(plot, events = []) {
  const { min, max } = plot.scales.x;
  const shown = events.filter(({ time, seconds }) => time <= max && time + seconds >= min);
  const place = (time) => plot.valToPos(Math.min(Math.max(time, min), max), "x");
  const marks = shown.map((event, at) => {
    const left = place(event.time);
    const room = place(shown[at + 1]?.time ?? max) - left;
    const before = at === shown.length - 1 && room < ROOM_FOR_A_NAME ? left - place(shown[at - 1]?.time ?? min) : 0;
    const vars = { "--left": `${left}px`, "--width": `${place(event.time + event.seconds) - left}px`, "--room": `${Math.max(room, before / 2)}px` };
    return h(`.event-mark.${before / 2 > room ? "leftward" : ""}`, { vars, title: `${eventTitle(event)}, ${moment(event.time)}` },
      Math.max(room, before / 2) >= ROOM_FOR_A_NAME / 2 && nameOf(eventTitle(event)),
    );
  });
  plot.over.querySelectorAll(".event-mark").forEach((mark) => mark.remove());
  plot.over.append(...marks);
}

export function eventPill({ event }) {
  return event && pill("info", ["after ", nameOf(eventTitle(event))]);
}

/** `events` are newest first. */
export function eventsSection(events, ui) {
  const shown = events.slice(0, ui.events ?? 5);
  const scope = ({ match, labels }) => [match, ...Object.entries(labels).map((pair) => pair.join("="))].join(" ");
  const columns = [
    ["Time", ({ time, seconds }) => moment(time) + (seconds ? `, for ${duration(seconds)}` : "")],
    ["Event", (event) => h("b", nameOf(eventTitle(event)))],
    ["Entities", (event) => nameOf(scope(event)), "wide"],
  ];
  return events.length > 0 &&
    section("Events", null, table(columns, shown, (event) => event.id), showMore(ui, "events", shown.length, events.length));
}
