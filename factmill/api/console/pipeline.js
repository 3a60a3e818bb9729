// Counts, lag and rates. The server keeps totals, and a rate is the difference between two readings.

import { get, pause } from "./api.js";
import { counted, el, fill, number, spaced, svg } from "./dom.js";
import { failure, heading, pill, section, waiting } from "./parts.js";

const [SECONDS, KEPT] = [2, 60];
const TONES = { ok: "good", "catching up": "warn", "no workers": "bad", stalled: "bad", damaged: "bad" };

const total = (status, ...names) => status.stages.reduce((sum, { counts }) => names.reduce((sum, name) => sum + (counts[name] ?? 0), sum), 0);
const CHARTS = {
  "Artifacts a second": rateOf("applied", "unchanged", "stale"),
  "New facts a second": rateOf("facts_added"),
  "Duplicates a second": rateOf("duplicates"),
  "Lag, in records": (_, now) => now.lag,
};

function rateOf(...names) {
  return (before, now) => Math.max(0, total(now, ...names) - total(before, ...names)) / (now.at - before.at);
}

export function pipeline(_, signal) {
  const [trouble, place] = [el("div"), el("div", waiting())];
  follow(trouble, place, signal);
  return [heading("Pipeline", "Over all scopes, read every two seconds."), trouble, place];
}

async function follow(trouble, place, signal) {
  for (let readings = []; !signal.aborted; await pause(SECONDS)) {
    if (document.hidden) continue;
    try {
      readings = [...readings.slice(-KEPT), { ...(await get("status", {}, signal)), at: performance.now() / 1000 }];
      fill(trouble);
      fill(place, describe(readings));
    } catch (error) {
      if (trouble.textContent !== error.message) fill(trouble, failure(error));
      if (!readings.length) fill(place);
      if (error.status === 401 || error.status === 403) return;
    }
  }
}

function describe(readings) {
  const now = readings.at(-1);
  const totals = { Artifacts: now.artifacts, Facts: now.facts, "Merged as duplicates": Math.max(0, now.artifacts - now.facts), "Dead letters": now.dead_letters };
  return [
    el("p.row.facets", pill(now.health, TONES[now.health]), el("span.quiet", `${now.engine} at ${now.location}`), now.workers !== null && pill(counted(now.workers, "worker"))),
    now.faults.map(({ detail }) => el("p.notice.bad", detail)),
    now.warnings.map(({ detail }) => el("p.notice.warn", detail)),
    el("div.tiles",
      Object.entries(totals).map(([name, value]) => tile(name, number(value))),
      Object.entries(CHARTS).map(([name, measure]) => {
        const values = readings.slice(1).map((reading, index) => measure(readings[index], reading));
        return tile(name, values.length ? number(values.at(-1)) : "–", sparkline(values));
      }),
    ),
    section("Stages", el("div.card.flush", el("table",
      el("thead", el("tr", el("th", "Stage"), el("th.figure", "Lag"), el("th", "So far"))),
      el("tbody", now.stages.map(({ name, lag, counts }) => el("tr",
        el("th", { scope: "row" }, name),
        el("td.figure", number(lag)),
        el("td.quiet", Object.entries(counts).sort().map(([what, count]) => `${number(count)} ${spaced(what)}`).join(" · ")),
      ))),
    ))),
  ];
}

const tile = (name, figure, chart) => el("div.card.tile", { role: "group", "aria-label": name }, el("span.quiet.small", name), el("strong", figure), chart);

function sparkline(values) {
  const [top, steps] = [Math.max(1, ...values), Math.max(15, values.length) - 1];
  const points = values.map((value, index) => `${100 - ((values.length - 1 - index) * 100) / steps},${29 - (value / top) * 27}`);
  return svg("svg.spark", { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": "true" },
    points.length > 1 && [svg("polygon", { points: `${points[0].split(",")[0]},30 ${points.join(" ")} 100,30` }), svg("polyline", { points: points.join(" ") })],
  );
}
