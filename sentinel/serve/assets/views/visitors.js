// A website's visitors: the unusual ones with their reasons, and the kinds that the rest fall into.
import { h } from "../dom.js";
import { entityLink, moment, percent, whole } from "../format.js";
import { bar, command, heading, holds, nameOf, note, nothing, pill, scoreBar, searchBox, section, showMore, table, tiles } from "../parts.js";

export function siteFigures(site) {
  return [
    tiles([
      ["Requests", whole(site.requests)],
      ["Visitors", whole(site.visitors)],
      ["Judged", whole(site.judged)],
      ["Unusual", whole(site.flagged)],
      site.active != null && ["In the last hour", whole(site.active)],
    ]),
    site.learning && note("info", "Too few visitors to judge so far: each is compared with the others."),
    site.proxy_hint && note("warning", site.proxy_hint),
  ];
}

export function kindsSection({ kinds }) {
  const entries = Object.entries(kinds);
  const all = entries.reduce((sum, [, count]) => sum + count, 0);
  const columns = [
    ["Kind", ([name]) => name],
    ["Share", ([, count]) => h("span.meter", bar(count / all), h("span", percent(count / all)))],
    ["Visitors", ([, count]) => whole(count), "number"],
  ];
  return entries.length > 0 && section("Kinds of visitor", null, table(columns, entries, ([name]) => name));
}

export function rankingSection(visitors, ui) {
  const found = visitors.filter((one) => holds(`${one.visitor} ${one.reason} ${one.kind} ${one.crawler}`, ui.search));
  const shown = found.slice(0, ui.visitors ?? 20);
  const who = (one) => [
    h("span.marks",
      h("b", nameOf(one.visitor)),
      one.flagged && pill(one.active || ui.isPast ? "warning" : "warning.faded", "unusual"),
      one.crawler && pill("plain", ["says it is ", nameOf(one.crawler)]),
    ),
    h("p.summary", nameOf(one.reason || one.kind)),
  ];
  const columns = [
    ["Visitor and reason", who],
    ["Highest score", (one) => scoreBar(one.score)],
    ["Requests", (one) => whole(one.requests), "number.wide"],
    ["Last seen", (one) => moment(one.last), "number.wide"],
  ];
  return section("Most unusual first", searchBox(ui, `Search these ${whole(visitors.length)}`),
    shown.length ? table(columns, shown, (one) => one.visitor) : nothing(visitors.length ? "No visitor matches." : "Nobody has been judged."),
    showMore(ui, "visitors", shown.length, found.length),
  );
}

/** `visitors` are those of `site`, which is one of `sites`. */
export function visitorsView({ sites, site, visitors }, ui) {
  if (!site) {
    const how = h(".card.way",
      h("h3", "Follow an access log"),
      h("p", "Sentinel compares each visitor of a website with the others, and says what sets the odd ones apart."),
      command("sentinel publish --follow /var/log/nginx/access.log --site shop --broker mqtt://HOST:1883"),
    );
    return { title: "Visitors", body: [heading("Visitors", "No request has arrived."), how] };
  }
  const link = (one) =>
    h("a", { href: `#/visitors/${encodeURIComponent(one.site)}`, "aria-current": one === site && "true" }, nameOf(one.site));
  const body = [
    heading(["Visitors of ", nameOf(site.site)], h("a", { href: entityLink(site.site) }, "Charts of the site's traffic")),
    sites.length > 1 && h("nav.chips", { "aria-label": "Sites" }, sites.map(link)),
    siteFigures(site),
    rankingSection(visitors, ui),
    kindsSection(site),
  ];
  return { title: "Visitors", body };
}
