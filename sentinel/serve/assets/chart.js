// A series against its expected band. Where the part that matters is a sliver of the whole, it gets a pane of its own.
import { EXPECTED, HIGH, LOW, TIME, VALUE } from "./chart_scales.js";
import { awayFromEdges, columnsOf, covers, timeLabels, timeRanges, valueAxisWidth, valueRange, withRoom } from "./chart_scales.js";
import { h } from "./dom.js";
import { duration, moment } from "./format.js";
import { distinct, ticks } from "./quantities.js";
import { markEvents } from "./views/events.js";

const HEIGHT = 164; // page.css reserves as much
const MOST_TICKS = 4.5;
const PLAIN_DIGITS = 6; // at most, unless it takes more to show that a value has strayed
const AXIS_FONT = "11px Inter, system-ui, sans-serif";

/** `chart` is as the API gives it. `alerts` are shaded, and `title` replaces the series' name. */
export function seriesChart(chart, alerts, title = chart.series) {
  const relevant = alerts.filter((alert) => alert.kind !== "exhaustion" || blameOf(alert, chart));
  return h("series-chart", { key: title, model: { chart, alerts: relevant, title } });
}

/** For one alert. Once it has closed, its worst point is read out instead of the latest. */
export function alertChart(chart, alert, title = chart.series) {
  const distances = chart.time.map((time, at) =>
    covers(alert, time) && chart.expected[at] != null ? Math.abs(chart.value[at] - chart.expected[at]) : -1);
  const worst = Math.max(0, ...distances);
  const restsAt = alert.active || alert.kind === "silence" || !worst ? undefined : distances.indexOf(worst);
  return h("series-chart", { key: title, model: { chart, alerts: [alert], title, restsAt, isExcerpt: !alert.active } });
}

export function chartLegend() {
  const names = { value: "Value", expected: "Expected", band: "Usual range", shade: "Alert" };
  return h("ul.legend", Object.entries(names).map(([look, name]) => h(`li.${look}`, name)));
}

function blameOf(alert, chart) {
  return alert.blame.find((blamed) => blamed.series === chart.series);
}

const sizes = new ResizeObserver((entries) => entries.forEach(({ target }) => target.draw()));
const sights = new IntersectionObserver(
  (entries) => entries.forEach(({ target, isIntersecting }) => target.setInSight(isIntersecting)),
  { rootMargin: "600px" },
);
const everyChart = () => document.querySelectorAll("series-chart");
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => everyChart().forEach((one) => one.draw()));
addEventListener("beforeprint", () => everyChart().forEach((one) => one.setInSight(true)));

class SeriesChart extends HTMLElement {
  #model;
  #plots = [];
  #layout = "";
  #inSight = false;
  #pointedAt = null; // a time, so that it stays while newer points come
  #isPinned = false; // by a finger or a key, so that uPlot's idea of the mouse does not count
  #columns;
  #ranges;
  #valueRange;
  #ticks;
  #title = h("bdi.chart-title");
  #readout = h("span.readout");
  #panes = h(".panes", { tabindex: 0, role: "img" });

  get model() {
    return this.#model;
  }

  set model(model) {
    this.#model = model;
    if (this.isConnected) this.draw();
  }

  connectedCallback() {
    this.replaceChildren(h(".chart-head", this.#title, this.#readout), this.#panes);
    this.#panes.onkeydown = (event) => this.#step(event);
    this.#panes.onpointerdown = this.#panes.onpointermove = (event) => this.#touch(event);
    this.#panes.onblur = () => this.#pin(null);
    this.draw();
    sizes.observe(this);
    sights.observe(this);
  }

  disconnectedCallback() {
    // A chart that is only moved to another place in its list is connected again by now.
    queueMicrotask(() => {
      if (this.isConnected) return;
      sizes.unobserve(this);
      sights.unobserve(this);
      this.#clear();
    });
  }

  setInSight(inSight) {
    this.#inSight = inSight;
    this.draw();
  }

  draw() {
    const { chart, title } = this.#model;
    this.#title.textContent = title;
    this.#columns = columnsOf(this.#model);
    this.#read();
    if (!this.#inSight || !chart.time.length || !this.#panes.clientWidth) return;
    this.#ranges = timeRanges(this.#model);
    this.#valueRange = valueRange(this.#columns, this.#limit());
    this.#ticks = ticks(this.#valueRange, MOST_TICKS, chart.unit);
    const width = this.#panes.clientWidth;
    const layout = [width, this.#ranges.length, this.#colour("value")].join();
    if (layout !== this.#layout) {
      this.#clear();
      this.#layout = layout;
      const widths = this.#ranges.length === 1 ? [width] : [0.52 * width, 0.48 * width];
      this.#plots = widths.map((one, pane) => this.#plot(pane, Math.floor(one)));
    }
    this.#plots.forEach((plot, pane) => {
      const [from, to] = this.#ranges[pane];
      plot.root.dataset.caption = (pane ? "Close-up, " : "") + duration(to - from);
      plot.setData(this.#columns);
    });
    if (this.#isPinned) queueMicrotask(() => this.#pin(this.#pointedIndex)); // once uPlot has its new scales
  }

  #clear() {
    for (const plot of this.#plots.splice(0)) plot.destroy();
    this.#layout = "";
  }

  #colour(name) {
    return getComputedStyle(this).getPropertyValue(`--${name}`);
  }

  #limit() {
    const blames = this.#model.alerts.map((alert) => blameOf(alert, this.#model.chart));
    return blames.find((blamed) => blamed?.seconds_left != null)?.expected;
  }

  #plot(pane, width) {
    const [value, expected, band, stray, grid, muted] =
      ["value", "expected", "band", "critical", "grid", "muted"].map((name) => this.#colour(name));
    const axis = { stroke: muted, font: AXIS_FONT, ticks: { show: false }, grid: { stroke: grid, width: 1 } };
    const line = { points: { show: false } };
    const edge = { ...line, stroke: "transparent" };
    const valueLabels = pane ? { size: 10, values: () => [] } : { size: valueAxisWidth, values: () => this.#ticks.labels };
    const options = {
      width,
      height: HEIGHT,
      padding: [18, 4, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: { x: { range: () => withRoom(this.#ranges[pane]) }, y: { range: () => [...this.#valueRange] } },
      axes: [
        { ...axis, size: 22, gap: 5, space: (plot) => (plot.width < 240 ? 56 : 72), grid: { show: false }, values: timeLabels, filter: awayFromEdges },
        { ...axis, gap: 6, splits: () => this.#ticks.values, ...valueLabels },
      ],
      series: [
        {},
        edge,
        edge,
        { ...line, stroke: expected, width: 1, dash: [3, 3] },
        { stroke: value, width: 1.5, points: { show: (plot) => plot.data[TIME].length === 1 } },
        { paths: () => null, points: { show: true, size: 4.5, width: 0, fill: stray } },
      ],
      bands: [{ series: [HIGH, LOW], fill: band }],
      hooks: {
        drawClear: [(plot) => this.#shade(plot)],
        draw: [(plot) => this.#drawLimit(plot), (plot) => markEvents(plot, this.#model.chart.events)],
        setCursor: [(plot) => this.#isPinned || this.#point(plot.cursor.idx)],
      },
    };
    return new uPlot(options, this.#columns, this.#panes);
  }

  #shade(plot) {
    const { ctx, bbox: { left, top, width, height } } = plot;
    const place = (time) => Math.min(Math.max(plot.valToPos(time, "x", true), left), left + width);
    const [warning, critical] = [this.#colour("warning-shade"), this.#colour("critical-shade")];
    ctx.save();
    for (const { start, end, severity } of this.#model.alerts) {
      if (start > plot.scales.x.max || (end ?? Infinity) < plot.scales.x.min) continue;
      const to = end == null ? left + width : place(end);
      const length = Math.max(to - place(start), 3 * devicePixelRatio);
      ctx.fillStyle = severity === "critical" ? critical : warning;
      ctx.fillRect(Math.max(to - length, left), top, length, height);
    }
    ctx.restore();
  }

  #drawLimit(plot) {
    if (this.#limit() == null) return;
    const { ctx, bbox: { left, width } } = plot;
    ctx.save();
    ctx.fillStyle = this.#colour("critical");
    ctx.fillRect(left, Math.round(plot.valToPos(this.#limit(), "y", true)), width, devicePixelRatio);
    ctx.restore();
  }

  get #pointedIndex() {
    const at = this.#columns[TIME].findIndex((time) => time >= this.#pointedAt);
    return at < 0 ? null : at;
  }

  #point(at) {
    this.#pointedAt = this.#columns[TIME][at];
    this.#read();
  }

  #step(event) {
    const times = this.#columns[TIME];
    const from = this.#pointedIndex ?? this.#model.restsAt ?? times.length - 1;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: times.length - 1 }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#pin(Math.min(Math.max(to, 0), times.length - 1));
  }

  /** uPlot follows only a mouse. */
  #touch({ pointerType, target, clientX }) {
    this.#isPinned &&= pointerType !== "mouse";
    const plot = this.#plots.find((one) => one.root.contains(target));
    if (plot && pointerType !== "mouse") this.#pin(plot.posToIdx(clientX - plot.over.getBoundingClientRect().left));
  }

  #pin(at) {
    this.#isPinned = at != null;
    const time = this.#columns[TIME][at];
    for (const plot of this.#plots) {
      const isInside = time >= plot.scales.x.min && time <= plot.scales.x.max;
      plot.setCursor({ left: isInside ? plot.valToPos(time, "x") : -10, top: isInside ? 0 : -10 }, false);
    }
    this.#point(at);
  }

  #read() {
    const { chart, title, restsAt } = this.#model;
    const at = Math.min(this.#pointedIndex ?? restsAt ?? Infinity, chart.time.length - 1);
    if (at < 0) return this.#readout.replaceChildren("no value yet");
    const hasStrayed = this.#columns.at(-1)[at] != null;
    const isAhead = chart.lows && chart.value[at] == null;
    const figures = [isAhead ? EXPECTED : VALUE, LOW, HIGH].map((column) => this.#columns[column][at]);
    const plain = distinct(figures, chart.unit, PLAIN_DIGITS);
    const [value, low, high] = hasStrayed && plain.includes(plain[0], 1) ? distinct(figures, chart.unit) : plain;
    const usual = isAhead ? `${low} to ${high}` : chart.lows ? "hourly mean" : chart.expected[at] == null ? "learning" : `usual ${low} to ${high}`;
    this.#readout.replaceChildren(this.#when(at), isAhead ? " forecast " : " ", h(hasStrayed ? "b.stray" : "b", value), ` · ${usual}`);
    this.#panes.ariaLabel = `${title}: ${this.#readout.textContent}`;
  }

  #when(at) {
    const { chart, restsAt, isExcerpt } = this.#model;
    if (this.#pointedIndex == null && restsAt != null) return "at worst";
    if (this.#pointedIndex != null || isExcerpt) return moment(chart.time[at]);
    return chart.stopped_for ? h("span.stopped", `nothing for ${duration(chart.stopped_for)}; last`) : "latest";
  }
}

customElements.define("series-chart", SeriesChart);
