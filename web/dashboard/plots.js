// Rate, latency, hit ratio and memory over the last minutes, with one cursor for all four.

import { byId, html, render, svg } from "./dom.js";
import { bytes, clock, count, micros, percent, span } from "./format.js";

const [WIDTH, HEIGHT] = [1000, 100];
const SHORTEST_WINDOW = 60_000;
/** Points further apart than this are not joined. */
const GAP = 3000;

const PLOTS = [
  {
    title: "Commands a second", lines: ["rate"], format: count, hue: 195,
    aside: (point) => `${count(point.errors)} errors/s`,
  },
  {
    title: "Latency, mean", lines: ["mean_micros", "p99_micros"], format: micros, hue: 275,
    aside: (point) => point.p99_micros && `p99 under ${micros(point.p99_micros)}`,
  },
  {
    title: "Hit ratio", lines: ["hit_ratio"], format: percent, hue: 150, top: 1,
    aside: (point) => `${count(point.evictions)} evictions/s`,
  },
  {
    title: "Memory", lines: ["memory"], format: bytes, hue: 75, unit: 1024,
    aside: (point) => (point.max_memory ? `of ${bytes(point.max_memory)}` : "no limit"),
  },
];

const section = byId("plots");
let view = null;
/** The time that is being looked at, or null for the present. */
let cursor = null;

/** A round number of units above `value`, with some room. */
function ceiling(value, unit = 1000) {
  if (!(value > 0)) return 1;
  const units = unit ** Math.max(0, Math.floor(Math.log(value) / Math.log(unit)));
  const decade = units * 10 ** Math.floor(Math.log10(value / units));
  return [1.2, 1.6, 2, 3, 4, 6, 8, 10, 12].map((step) => step * decade).find((top) => top >= value * 1.08);
}

function unbrokenRuns(points, field) {
  const runs = [];
  points.forEach((point, index) => {
    if (point[field] == null) return;
    const before = points[index - 1];
    if (before?.[field] == null || point.time - before.time > GAP) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}

const timeShown = () => Math.max(SHORTEST_WINDOW, view.time - view.history[0].time);

function draw(plot, point) {
  const { history, failovers, time } = view;
  const values = plot.lines.flatMap((line) => history.map((it) => it[line] ?? 0));
  const top = plot.top ?? ceiling(Math.max(...values), plot.unit);
  const x = (at) => (WIDTH * (1 - (time - at) / timeShown())).toFixed(1);
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(1);
  const trace = (run, line) => run.map((it) => `${x(it.time)},${y(it[line])}`).join(" ");
  const upright = (at) => ({ x1: x(at), x2: x(at), y1: 0, y2: HEIGHT });
  const [main, second] = plot.lines;
  const runs = unbrokenRuns(history, main);
  const filled = runs.map((run) => `M${x(run[0].time)},${HEIGHT} ${trace(run, main)}V${HEIGHT}Z`);
  const lineOf = (line) => ({ d: unbrokenRuns(history, line).map((run) => `M${trace(run, line)}`).join("") });
  return html("figure.panel", { "--colour": `oklch(0.68 0.13 ${plot.hue})` },
    html("figcaption", plot.title),
    html("p", html("strong", plot.format(point[main])), html("span.quiet", plot.aside(point))),
    html("div.chart",
      svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true },
        svg("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((level) => `M0,${level}H${WIDTH}`).join("") }),
        svg("path.area", { d: filled.join("") }),
        svg("path.line", lineOf(main)),
        second && svg("path.line.second", lineOf(second)),
        failovers.filter((it) => time - it.time < timeShown()).map((it) => svg("line.failover", upright(it.time))),
        cursor != null && svg("line.cursor", upright(point.time)),
      ),
      html("span.top", plot.format(top)),
    ),
    html("div.axis", html("span", `${span(timeShown())} ago`), html("span", cursor == null ? "now" : clock(point.time))),
  );
}

function indexAtCursor() {
  const index = cursor == null ? -1 : view.history.findIndex((point) => point.time >= cursor);
  return index < 0 ? view.history.length - 1 : index;
}

export function showPlots(latest) {
  view = latest;
  if (view.history.length) render(section, PLOTS.map((plot) => draw(plot, view.history[indexAtCursor()])));
}

function moveCursor(time) {
  cursor = time;
  showPlots(view);
}

section.addEventListener("pointermove", (event) => {
  const box = event.target.closest(".chart")?.getBoundingClientRect();
  moveCursor(box ? view.time - ((box.right - event.clientX) / box.width) * timeShown() : null);
});
section.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1, Escape: Infinity }[event.key];
  if (!step) return;
  event.preventDefault();
  moveCursor(view.history[Math.max(0, indexAtCursor() + step)]?.time ?? null);
});
for (const leaving of ["pointerleave", "blur"]) section.addEventListener(leaving, () => moveCursor(null));
