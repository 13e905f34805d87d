// A website's visitors: the unusual ones with their reasons, and the kinds that the rest fall into.
import { h } from "../dom.js";
import { counted, duration, entityLink, moment, percent, whole } from "../format.js";
import { bar, command, heading, holds, nameOf, note, nothing, pill, scoreBar, searchBox, section, showMore, table, tiles } from "../parts.js";

/** A site's name may hold anything, so the two travel as one JSON array. */
const visitorLink = (site, visitor) => `#/visitor/${encodeURIComponent(JSON.stringify([site, visitor]))}`;

/** The site and the visitor that an address names, or null. */
export function visitorIn(subject) {
  try {
    const [site, visitor] = JSON.parse(subject);
    return typeof site === "string" && typeof visitor === "string" ? { site, visitor } : null;
  } catch {
    return null;
  }
}

const marksOf = (one, ui) => [
  one.flagged && pill(one.active || ui.isPast ? "warning" : "warning.faded", "unusual"),
  one.exempt && pill("plain", one.known ? "known" : "allow-listed"),
  one.group && pill("plain", `group ${one.group}`),
  one.crawler && pill("plain", ["says it is ", nameOf(one.crawler)]),
];

export function siteFigures(site) {
  return [
    tiles([
      ["Requests", whole(site.requests)],
      ["Visitors", whole(site.visitors)],
      ["Judged", whole(site.judged)],
      ["Unusual", whole(site.flagged)],
      site.active != null && ["In the last hour", whole(site.active)],
    ]),
    site.learning && note("info", "Too few visitors to judge any but the grossest so far: each is compared with the site's people."),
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
    h("span.marks", h("a.row", { href: visitorLink(one.site, one.visitor) }, h("b", nameOf(one.visitor))), marksOf(one, ui)),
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

export function groupsSection(groups, ui) {
  const member = (group, name) => (ui.isPast ? h("span", nameOf(name)) : h("a", { href: visitorLink(group.site, name) }, nameOf(name)));
  const card = (group) => h(".card.way", { key: group.group },
    h("h3", `Group ${group.group}: ${counted(group.addresses, "address", "addresses")}`),
    h("p", group.reason),
    group.paths.length > 0 && h("p", "Most asked for: ", h("code.asked", nameOf(group.paths[0][0]))),
    h("details", h("summary", `Show ${whole(group.members.length)} of them`), h("p.chips", group.members.map((name) => member(group, name)))),
  );
  return groups.length > 0 && section("Acting together", null, groups.map(card));
}

function knownSection(known) {
  const columns = [
    ["Visitor", (one) => h("a.row", { href: visitorLink(one.site, one.visitor) }, nameOf(one.visitor))],
    ["Requests", (one) => whole(one.requests), "number"],
    ["Last seen", (one) => moment(one.last), "number.wide"],
  ];
  return known.length > 0 && section("Marked as known", null, table(columns, known, (one) => one.visitor));
}

function activitySection({ since, requests, start, step, timeline }) {
  const most = Math.max(...timeline);
  const column = (count, at) =>
    h("span", { title: `${moment(start + at * step)}: ${counted(count, "request")}`, vars: { "--share": count && Math.max(count / most, 0.03) } });
  const scale = `Up to ${counted(most, "request")} in ${duration(step)}`;
  return section("Timeline", h("span.muted", `${counted(requests, "request")} since it became suspicious, at ${moment(since)}`),
    h(".card.way",
      h("p", scale),
      h(".activity", { role: "img", "aria-label": scale }, timeline.map(column)),
      h("p.section-head", h("span", moment(start)), h("span", moment(start + timeline.length * step))),
    ),
  );
}

function countsSection(title, label, counts) {
  const columns = [[label, ([text]) => h("code.asked", nameOf(text))], ["Requests", ([, count]) => whole(count), "number"]];
  return counts.length > 0 && section(title, null, table(columns, counts, ([text]) => text));
}

/** `actions` are the buttons, which a report has none of. */
export function visitorView(one, evidence, ui, actions) {
  const back = h("a", { href: ui.isPast ? "#/" : `#/visitors/${encodeURIComponent(one.site)}` }, "All visitors");
  const body = [
    heading([nameOf(one.visitor), h("span.marks", marksOf(one, ui))], back, `First seen ${moment(one.first)}`, `last seen ${moment(one.last)}`),
    (one.reason || one.kind) && h("p.lead", nameOf(one.reason || one.kind)),
    tiles([one.score != null && ["Highest score", scoreBar(one.score)], ["Requests", whole(one.requests)]]),
    actions,
    evidence ? [
      activitySection(evidence),
      countsSection("Top paths", "Path", evidence.paths),
      countsSection("Statuses", "Status", evidence.statuses),
      countsSection("User agents", "User agent", evidence.agents),
    ] : nothing("No evidence is kept of this visitor. Only the suspicious have any, and with a hash key only if visitors.keep_evidence is on."),
  ];
  return { title: one.visitor, body };
}

/** `visitors`, `groups` and `known` are those of `site`, which is one of `sites`. */
export function visitorsView({ sites, site, visitors, groups, known }, ui) {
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
    groupsSection(groups, ui),
    rankingSection(visitors, ui),
    knownSection(known),
    kindsSection(site),
  ];
  return { title: "Visitors", body };
}
