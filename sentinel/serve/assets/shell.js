// The frame around a view, and which view the address asks for.
import { h, patch } from "./dom.js";
import { zoneName } from "./format.js";
import { heading } from "./parts.js";

const IN_THE_ADDRESS = ["search", "ahead", "show", "until"]; // the fields of a `ui` that a link should bring back
const visits = new Map(); // for each step of the browser's history, its `ui` and how far it was scrolled

/** `#/entity/a%2Fb?search=cpu` is the view `entity` with the subject `a/b`. */
export function currentRoute() {
  const [, path, view, subject, query] = location.hash.match(/^(#?\/?([^/?]*)\/?([^?]*))\??(.*)$/s);
  const route = { path, view: view || "overview", subject, query: new URLSearchParams(query) };
  try {
    return { ...route, subject: decodeURIComponent(subject) };
  } catch {
    return route;
  }
}

export function currentVisit() {
  if (!history.state) history.replaceState({ visit: Math.random() }, "");
  const key = history.state.visit;
  if (!visits.has(key)) {
    const { query } = currentRoute();
    visits.set(key, { key, scrolled: 0, ui: Object.fromEntries([...query].filter(([name]) => IN_THE_ADDRESS.includes(name))) });
  }
  return visits.get(key);
}

export function currentUi(onChange) {
  const { ui } = currentVisit();
  ui.set ??= (changes) => {
    Object.assign(ui, changes);
    if (ui === currentVisit().ui) writeAddress(ui);
    onChange();
  };
  return ui;
}

function writeAddress(ui) {
  const { path, query } = currentRoute();
  for (const name of IN_THE_ADDRESS) ui[name] ? query.set(name, ui[name]) : query.delete(name);
  history.replaceState(history.state, "", `${path || "#/"}${query.size ? "?" : ""}${query}`);
}

export function notFound(why = "There is nothing at this address.") {
  return { title: "Not found", body: [heading("Not found", why), h("a.button", { href: "#/" }, "Go to the overview")] };
}

let shownVisit;

/** `tabs` are pairs of a view and its label. Without a `body`, the one on screen stays. */
export function show({ title, body }, { tabs, status, banner }) {
  const [{ view }, visit] = [currentRoute(), currentVisit()];
  const isNew = visit !== shownVisit;
  if (isNew && shownVisit) shownVisit.scrolled = scrollY;
  const link = ([name, label]) =>
    h("a", { href: name === "overview" ? "#/" : `#/${name}`, "aria-current": name === view && "page" }, label);
  const skip = h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to the content");
  const brand = h("a.brand", { href: "#/" }, h("img", { src: document.querySelector("[rel=icon]").href, alt: "" }), "Sentinel");
  patch(document.body, h("",
    h("header.top", h(".column", skip, brand, h("nav", { "aria-label": "Views" }, tabs.map(link)), status)),
    h(".banners", { role: "alert" }, banner && h("p.banner", banner)),
    h("main.column", { key: visit.key, tabindex: -1, stays: !body }, body),
    h("footer.column", `Times are in ${zoneName}.`),
  ));
  document.title = `${title} · Sentinel`;
  if (isNew && shownVisit) {
    document.querySelector("main").focus({ preventScroll: true });
    scrollTo(0, visit.scrolled);
  }
  shownVisit = visit;
}

history.scrollRestoration = "manual"; // the browser would do it before the view is back

addEventListener("keydown", (event) => {
  const search = document.querySelector("input.search");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
});
