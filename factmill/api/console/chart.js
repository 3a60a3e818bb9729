// Small charts of an answer's figures: bars for counts, and a line for a metric.

import { counted, el, number, svg, time } from "./dom.js";

export function charts({ series, reading }) {
  const isMetric = reading?.kind === "metric";
  return series.filter(({ points }) => points.length > 1).map((one) => {
    const caption = el("figcaption.quiet.small.sentence", one.name, extent(one, isMetric ? "reading" : "group"));
    return el("figure.chart", caption, isMetric ? line(one.points) : bars(one.points));
  });
}

function extent({ points, total_points: total }, noun) {
  return points.length < total && ` · ${number(points.length)} of ${counted(total, noun)} are drawn`;
}

function bars(points) {
  const top = Math.max(1, ...points.map(({ value }) => value));
  const bar = (value) => svg("svg", { "aria-hidden": "true" }, svg("rect", { width: `${(100 * value) / top}%`, height: "100%", rx: 3 }));
  return el("ul.bars", points.map(({ label, value, text }) => el("li", el("span", label), bar(value), el("span.figure", text))));
}

/** The line spans the lowest to the highest reading, and the axes name those. */
function line(points) {
  const first = points[0];
  const last = points.at(-1);
  const byValue = points.toSorted((one, other) => one.value - other.value);
  const lowest = byValue[0];
  const highest = byValue.at(-1);
  const placed = points.map((point) => ({
    ...point,
    x: 100 * share(Date.parse(point.label), Date.parse(first.label), Date.parse(last.label)),
    y: 95 - 90 * share(point.value, lowest.value, highest.value),
  }));
  const dot = ({ x, y, label, text }) => svg("line", { x1: x, y1: y, x2: x, y2: y }, svg("title", `${text} at ${label}`));
  const description = `From ${first.text} to ${last.text}. The lowest is ${lowest.text}, and the highest ${highest.text}.`;
  return el("div.plot",
    el("div.scale", el("span", highest.text), el("span", lowest.text)),
    svg("svg.spark", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": description },
      svg("polyline", { points: placed.map(({ x, y }) => `${x},${y}`).join(" ") }),
      placed.map(dot),
    ),
    el("div.row.spread", time(first.label, true), time(last.label, true)),
  );
}

function share(value, from, to) {
  return from === to ? 0.5 : (value - from) / (to - from);
}
