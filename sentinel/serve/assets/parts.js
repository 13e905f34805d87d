// The pieces that every view is made of. A view's `ui` holds what its user has typed and unfolded.
import { h } from "./dom.js";
import { whole } from "./format.js";

export const pill = (tone, text) => h(`span.pill.${tone}`, text);
export const nameOf = (text) => h("bdi", text);
export const note = (tone, ...text) => h(`p.note.${tone}`, text);
export const nothing = (...text) => h("p.card.nothing", text);
export const command = (text) => h("pre", { tabindex: 0 }, h("code", text));

export function heading(title, ...details) {
  const shown = details.filter(Boolean);
  return h("header.heading", h("h1", title), shown.length > 0 && h("p.details", shown.map((one) => h("span", one))));
}

export function section(title, aside, ...content) {
  return h("section", { key: title }, h(".section-head", h("h2", title), aside), content);
}

/** `figures` are pairs of a label and a value. */
export function tiles(figures) {
  return h("dl.tiles", figures.filter(Boolean).map(([label, value]) => h("div", h("dt", label), h("dd", value))));
}

/** A column is its title, a function from an item to its cell, and classes: `number` aligns, `wide` hides on a phone. */
export function table(columns, items, keyOf) {
  const titles = columns.map(([title, , look = ""]) => h(`th.${look}`, { scope: "col" }, title));
  const row = (item) => h("tr", { key: keyOf(item) }, columns.map(([, cell, look = ""]) => h(`td.${look}`, cell(item))));
  return h(".card.table", h("table", h("thead", h("tr", titles)), h("tbody", items.map(row))));
}

export function bar(share, tone = "") {
  return h(`span.bar.${tone}`, { vars: { "--share": Math.min(Math.max(share, 0), 1).toFixed(3) } });
}

/** The bar is half full at 1, from where a score is flagged. */
export function scoreBar(score) {
  const text = score < 100 ? score.toFixed(2) : whole(Math.round(score));
  return h("span.meter", bar(score / (1 + score), score > 1 ? "marked.flagged" : "marked"), h("span", text));
}

export function searchBox(ui, label) {
  const oninput = (event) => ui.set({ search: event.target.value });
  const looks = { placeholder: label, "aria-label": label, "aria-keyshortcuts": "/", spellcheck: "false" };
  return h("input.search", { type: "search", maxlength: 200, value: ui.search, oninput, ...looks });
}

/** Sets `ui[field]` to one of `options`, which are pairs of a value and its words. An empty value sets nothing. */
export function choice(ui, field, label, options) {
  const oninput = (event) => ui.set({ [field]: options[event.target.selectedIndex][0] });
  const option = ([value, words]) => h("option", { selected: value === (ui[field] ?? "") && "selected" }, words);
  return h("select", { key: field, "aria-label": label, oninput }, options.map(option));
}

const STROKES = { ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i", ß: "ss", ς: "σ" };
const folded = (text) => text.normalize("NFKD").toLowerCase().replace(/\p{M}|[øłđħıßς]/gu, (char) => STROKES[char] ?? "");

/** Whatever the case and the accents, as the daemon's searches do. */
export const holds = (text, search = "") => folded(text).includes(folded(search.trim()));

/** Under a list of which `shown` out of `total` are on screen. It raises `ui[field]`, up to `most`. */
export function showMore(ui, field, shown, total, most = Infinity) {
  if (shown >= total) return null;
  const onclick = () => ui.set({ [field]: Math.min(2 * shown, most) });
  return h("p.more", `${whole(shown)} of ${whole(total)}`, shown < most && h("button", { onclick }, "Show more"));
}
