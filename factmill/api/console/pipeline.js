// Counts, lag and rates. The server keeps totals, and a rate is the difference between two readings.

import { get } from "./api.js";
import { counted, el, fill, number, spaced, svg } from "./dom.js";
import { heading, pill, poll, section, waiting } from "./parts.js";

const READINGS_KEPT = 60;
/** The status lists an input among the stages, under a name that starts with this. */
const INPUT = "input:";
const TONES = { ok: "good", "catching up": "warn", "no workers": "bad", stalled: "bad", damaged: "bad" };
const CHARTS = {
  "Artifacts a second": rateOf("applied", "unchanged", "stale"),
  "New facts a second": rateOf("facts_added"),
  "Duplicates a second": rateOf("duplicates"),
  "Lag, in records": (_, now) => now.lag,
};

const isInput = (stage) => stage.name.startsWith(INPUT);

function total(status, names) {
  const counts = status.stages.flatMap((stage) => names.map((name) => stage.counts[name] ?? 0));
  return counts.reduce((sum, count) => sum + count, 0);
}

function rateOf(...names) {
  return (before, now) => Math.max(0, total(now, names) - total(before, names)) / (now.at - before.at);
}

export function pipeline(_, signal) {
  const trouble = el("div");
  const place = el("div", waiting());
  let readings = [];
  poll(signal, trouble, async () => {
    try {
      const status = await get("status", {}, signal);
      readings = [...readings.slice(-READINGS_KEPT), { ...status, at: performance.now() / 1000 }];
    } finally {
      fill(place, readings.length > 0 && describe(readings));
    }
  });
  return [heading("Pipeline", "Over all scopes, read every two seconds."), trouble, place];
}

function describe(readings) {
  const now = readings.at(-1);
  const inputs = now.stages.filter(isInput).map((input) => ({ ...input, name: input.name.slice(INPUT.length) }));
  return [
    el("p.row.facets",
      pill(now.health, TONES[now.health]),
      el("span.quiet", `${now.engine} at ${now.location}`),
      now.workers !== null && pill(counted(now.workers, "worker")),
    ),
    now.faults.map(({ detail }) => el("p.notice.bad.sentence", detail)),
    now.warnings.map(({ detail }) => el("p.notice.warn.sentence", detail)),
    applying(now.stages),
    tiles(readings),
    inputs.length > 0 && section("Inputs", table("Input", inputs)),
    section("Stages", table("Stage", now.stages.filter((stage) => !isInput(stage)))),
  ];
}

/** The server knows how many rows a stage has derived again, but not how many are left. */
function applying(stages) {
  const busy = stages.filter((stage) => stage.swept !== null);
  if (busy.length === 0) return null;
  return el("div.notice.warn.facets", { role: "group", "aria-label": "Applying" },
    el("strong", "New settings are being applied"),
    el("p.small", "These stages are deriving their results again. Until they finish, some results follow the old settings."),
    el("p.row.line", busy.map(({ name, swept }) => pill(`${name}: ${counted(swept, "row")} done`, "warn"))),
  );
}

function tiles(readings) {
  const now = readings.at(-1);
  const totals = {
    Artifacts: now.artifacts,
    Facts: now.facts,
    "Merged as duplicates": Math.max(0, now.artifacts - now.facts),
    "Dead letters": now.dead_letters,
  };
  const rates = Object.entries(CHARTS).map(([name, measure]) => {
    const values = readings.slice(1).map((reading, index) => measure(readings[index], reading));
    return tile(name, values.length ? number(values.at(-1)) : "–", sparkline(values));
  });
  return el("div.tiles", Object.entries(totals).map(([name, value]) => tile(name, number(value))), rates);
}

function table(noun, stages) {
  const row = ({ name, lag, counts }) => {
    const outcomes = Object.entries(counts).sort().map(([what, count]) => `${spaced(what)}: ${number(count)}`);
    return el("tr", el("th", { scope: "row" }, name), el("td.figure", number(lag)), el("td.quiet", outcomes.join(" · ")));
  };
  return el("div.card.flush", el("table", { "aria-label": `${noun}s` },
    el("thead", el("tr", el("th", noun), el("th.figure", "Lag"), el("th", "So far"))),
    el("tbody", stages.map(row)),
  ));
}

const tile = (name, figure, chart) => el("div.card.tile", { role: "group", "aria-label": name }, el("span.quiet.small", name), el("strong", figure), chart);

function sparkline(values) {
  const [top, steps] = [Math.max(1, ...values), Math.max(15, values.length) - 1];
  const points = values.map((value, index) => `${100 - ((values.length - 1 - index) * 100) / steps},${29 - (value / top) * 27}`);
  return svg("svg.spark", { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": "true" },
    points.length > 1 && [svg("polygon", { points: `${points[0].split(",")[0]},30 ${points.join(" ")} 100,30` }), svg("polyline", { points: points.join(" ") })],
  );
}
