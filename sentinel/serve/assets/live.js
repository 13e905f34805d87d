// The daemon's page: fetches what the current view needs, again and again.
import { get, whyNotReady } from "./api.js";
import { h } from "./dom.js";
import { moment, nowSeconds } from "./format.js";
import { currentRoute, currentUi, currentVisit, notFound, show } from "./shell.js";
import { alertActions, entityActions, visitorActions } from "./views/actions.js";
import { alertsView, alertView, charted, grouped } from "./views/alerts.js";
import { changesView } from "./views/changes.js";
import { entityView, retiredView } from "./views/entity.js";
import { capacityQuery, capacityView, forecastQuery } from "./views/forecasts.js";
import { inputsView } from "./views/inputs.js";
import { modelsView } from "./views/models.js";
import { knowMutes } from "./views/mute_marks.js";
import { mutesView } from "./views/mutes.js";
import { overview } from "./views/overview.js";
import { visitorIn, visitorsView, visitorView } from "./views/visitors.js";

const TABS = [["overview", "Overview"], ["alerts", "Alerts"], ["changes", "Changes"], ["capacity", "Capacity"], ["mutes", "Mutes"], ["visitors", "Visitors"], ["models", "Models"], ["inputs", "Inputs"]];
const PAUSE = 3000; // milliseconds between refreshes, at least
const LONGEST_PAUSE = 15_000;
const LONGEST_WAIT = 3000; // for an answer, before the page says that it is not up to date
const CARDS_WITH_A_CHART = 4;

const alertPath = (id) => `api/alerts/${encodeURIComponent(id)}`;
const chartsOf = (alert) => get(`${alertPath(alert.id)}/charts`);

const VIEWS = {
  async overview(_, ui) {
    const [search, limit] = [ui.search?.trim(), ui.entities ?? 50];
    const [alerts, fleet, found] = await Promise.all([
      get("api/alerts", { active: true }),
      get("api/entities", { limit: search ? 1 : limit }),
      search ? get("api/entities", { [search.includes("*") ? "match" : "search"]: search, limit }) : null,
    ]);
    const open = grouped(alerts);
    const allMembers = async (alert) => (alert.members = await get("api/alerts", { incident: alert.id }));
    await Promise.all(open.filter((alert) => alert.members.length < alert.size).map(allMembers));
    const firstChart = async (alert) => [alert.id, (await chartsOf(charted(alert)).catch(() => null))?.charts[0]];
    const charts = new Map(await Promise.all(open.slice(0, CARDS_WITH_A_CHART).map(firstChart)));
    const closed = open.length ? [] : grouped(await get("api/alerts", { active: false }));
    return overview({ open, closed, charts, fleet, found: found ?? fleet }, ui);
  },

  async alerts(_, ui) {
    const filter = { paged: { paged: true }, unpaged: { paged: false }, open: { active: true } }[ui.show];
    const until = Date.parse(ui.until) / 1000 || null;
    const detail = until ? `The last 1,000 that began by ${moment(until)}` : "The open ones, and the last 1,000 that closed";
    return alertsView(await get("api/alerts", { ...filter, until }), ui, detail);
  },

  async alert(id, ui) {
    const alert = await get(alertPath(id));
    if (alert.kind === "fleet") alert.members = await get("api/alerts", { incident: id });
    const own = await chartsOf(alert);
    const { charts } = charted(alert) === alert ? own : await chartsOf(charted(alert));
    return alertView(alert, charts, ui, alertActions(alert, own.muted_until, ui));
  },

  changes: changesView,

  async entity(entity, ui) {
    if (ui.retired) return retiredView(entity);
    const charts = get("api/entity/charts", { entity, search: ui.search?.trim(), limit: ui.series });
    const ahead = forecastQuery(ui) && get("api/forecast", { entity, ...forecastQuery(ui) });
    const answers = await Promise.all([charts, get("api/alerts", { entity }), get("api/events", { entity }), ahead]);
    return entityView(...answers, ui, entityActions(entity, ui));
  },

  async capacity(_, ui) {
    return capacityView(await get("api/capacity", capacityQuery(ui)), ui);
  },

  async mutes(_, ui) {
    return mutesView(ui);
  },

  async visitors(name, ui) {
    const { sites } = await get("api/visitors", { limit: 1 });
    const site = name ? sites.find((one) => one.site === name) : sites[0];
    if (name && !site) return notFound("No site has that name.");
    const found = site ? await get("api/visitors", { site: site.site, limit: 500 }) : {};
    return visitorsView({ ...found, sites, site }, ui);
  },

  async visitor(subject, ui) {
    if (!visitorIn(subject)) return notFound();
    const one = await get("api/visitor", visitorIn(subject));
    return visitorView(one, one.evidence, ui, visitorActions(one, ui));
  },

  async models(_, ui) {
    return modelsView(await get("api/models", { search: ui.search?.trim(), limit: ui.entities ?? 25 }), ui);
  },

  async inputs(_, ui) {
    return inputsView(await get("api/inputs", { search: ui.search?.trim(), limit: ui.topics ?? 20 }), ui);
  },
};

let latest = 0; // the answers to earlier refreshes are dropped
let timer;
let lastGood = {};
let isAsking = false;
let wasReady; // undefined while there is no answer

async function load({ view, subject }) {
  try {
    const ui = currentUi(refreshSoon);
    // A cluster that lacks a partition cannot list them, but can still show an alert of another.
    await get("api/mutes").then(knowMutes, (error) => view === "mutes" && Promise.reject(error));
    return Object.hasOwn(VIEWS, view) ? await VIEWS[view](subject, ui) : notFound();
  } catch (error) {
    if (error.status === 404) return notFound(error.message);
    throw error;
  }
}

/** Says so at once if the answer is slow in coming, and goes on waiting for it. */
async function impatiently(answer) {
  const turn = latest;
  const alarm = setTimeout(() => turn === latest && showStale("Sentinel does not answer"), LONGEST_WAIT);
  return answer.finally(() => clearTimeout(alarm));
}

async function refresh() {
  const [turn, began, visit] = [++latest, performance.now(), currentVisit()];
  clearTimeout(timer);
  isAsking = true;
  const [page, readiness] = await impatiently(Promise.allSettled([load(currentRoute()), whyNotReady()]));
  if (turn !== latest) return;
  [isAsking, wasReady] = [false, !readiness.value];
  if (page.value) {
    lastGood = { visit, time: nowSeconds() };
    const problem = readiness.value;
    const status = statusLight(problem ? "warning" : "good", problem ? "Not ready" : "Live");
    show(page.value, { tabs: TABS, status, banner: problem && `Sentinel is not ready: ${problem}` });
  } else if (page.reason.message.startsWith("starting: ")) {
    showOlder("Starting", statusLight("warning", "Starting"), `Sentinel is ${page.reason.message}.`, "This page will follow by itself.");
  } else {
    showStale(page.reason.message);
  }
  // Where answers are slow in coming, asking more often would only take time from detection.
  const pause = Math.min(Math.max(PAUSE, 10 * (performance.now() - began)), LONGEST_PAUSE);
  timer = setTimeout(() => document.hidden || refresh(), pause);
}

/** After a pause in typing. */
function refreshSoon() {
  latest++;
  clearTimeout(timer);
  timer = setTimeout(refresh, 120);
}

function statusLight(tone, text) {
  return h("span.status", h(`span.dot.${tone}`), text);
}

function showStale(why) {
  wasReady = undefined;
  showOlder("Not up to date", statusLight("critical", "Offline"), `Not up to date: ${why}.`, "Trying again.");
}

/** Leaves the view on screen if it is the one asked for, and says how old it is. */
function showOlder(title, status, cause, outlook) {
  const hasOlder = lastGood.visit === currentVisit();
  const banner = `${cause}${hasOlder ? ` This is as of ${moment(lastGood.time)}.` : ""} ${outlook}`;
  show({ title, body: hasOlder ? undefined : [] }, { tabs: TABS, status, banner });
}

/** Between refreshes that are far apart, a question that costs nothing keeps "Live" true. */
async function takePulse() {
  if (document.hidden || isAsking) return;
  isAsking = true;
  const turn = latest;
  const isReady = await impatiently(whyNotReady()).then((problem) => !problem, () => undefined);
  if (turn !== latest) return;
  isAsking = false;
  if (isReady !== wasReady) refresh();
}

setInterval(takePulse, PAUSE);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
