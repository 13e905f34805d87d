// The frame around a view, and which view the address asks for.
import { h, patch } from "./dom.js";
import { zoneName } from "./format.js";
import { heading } from "./parts.js";

const remembered = new Map(); // each address's `ui`, for the way back

/** `#/entity/a%2Fb` is the view `entity` with the subject `a/b`. */
export function currentRoute() {
  const [, view, subject] = location.hash.match(/^#?\/?([^/]*)\/?(.*)$/s);
  try {
    return { view: view || "overview", subject: decodeURIComponent(subject) };
  } catch {
    return { view, subject };
  }
}

export function currentUi(onChange) {
  if (!remembered.has(location.hash)) {
    const ui = { set: (changes) => onChange(Object.assign(ui, changes)) };
    remembered.set(location.hash, ui);
  }
  return remembered.get(location.hash);
}

export function notFound(why = "There is nothing at this address.") {
  return { title: "Not found", body: [heading("Not found", why), h("a.button", { href: "#/" }, "Go to the overview")] };
}

let shownHash;

/** `tabs` are pairs of a view and its label. Without a `body`, the one on screen stays. */
export function show({ title, body }, { tabs, status, banner }) {
  const { view } = currentRoute();
  const link = ([name, label]) =>
    h("a", { href: name === "overview" ? "#/" : `#/${name}`, "aria-current": name === view && "page" }, label);
  const skip = h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to the content");
  const brand = h("a.brand", { href: "#/" }, h("img", { src: document.querySelector("[rel=icon]").href, alt: "" }), "Sentinel");
  patch(document.body, h("",
    h("header.top", h(".column", skip, brand, h("nav", { "aria-label": "Views" }, tabs.map(link)), status)),
    h(".banners", { role: "alert" }, banner && h("p.banner", banner)),
    h("main.column", { key: location.hash, tabindex: -1, stays: !body }, body),
    h("footer.column", `Times are in ${zoneName}.`),
  ));
  document.title = `${title} · Sentinel`;
  if (shownHash !== undefined && shownHash !== location.hash) {
    document.querySelector("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shownHash = location.hash;
}

addEventListener("keydown", (event) => {
  const search = document.querySelector("input.search");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
});
