// The panel that opens an artifact: its text with the cited words marked, its supporters and its metadata.

import { get } from "./api.js";
import { byId, counted, el, fill, href, spaced, time } from "./dom.js";
import { icon, literal, loaded, marked, outsideLink, pill, refLabel, refLink, section } from "./parts.js";

let opener = null;

/** `quotes` are the stretches to mark. */
export function openSource(ref, quotes = []) {
  const panel = byId("source");
  if (!panel.contains(document.activeElement)) opener = document.activeElement;
  const body = loaded(async () => {
    const artifact = await get(`artifacts/${encodeURIComponent(ref)}`);
    const fact = await get(`facts/${artifact.fact_id}`);
    requestAnimationFrame(() => body.querySelector("mark")?.scrollIntoView({ block: "nearest" }));
    return describe(artifact, fact, quotes);
  });
  const close = el("button.bare", { type: "button", "aria-label": "Close", onclick: closeSource }, icon("close"));
  fill(panel, el("div.row.spread", refLabel(ref), close), body).hidden = false;
  panel.focus();
}

/** A title that opens its artifact. */
export const sourceButton = (ref, title, quotes) => el("button.opener", { type: "button", dir: "auto", onclick: () => openSource(ref, quotes) }, title);

export function closeSource() {
  const panel = byId("source");
  if (panel.contains(document.activeElement)) opener?.focus();
  fill(panel).hidden = true;
}

function describe(artifact, fact, quotes) {
  const stretches = quotes.map((quote) => literal(quote.trim()).replace(/\s+/g, "\\s+")).filter(Boolean);
  const pattern = stretches.length ? new RegExp(stretches.join("|"), "giu") : null;
  const [, title, rest] = fact.content.trim().match(/^([^\n]{0,200}(?=\n|$))?(.*)$/s);
  const body = [rest.trim(), fact.body].filter(Boolean).join("\n\n");
  return [
    title && el("h2.title", { dir: "auto" }, marked(title, pattern)),
    el("p.row.quiet", spaced(artifact.artifact_type), time(artifact.updated ?? artifact.timestamp, true), pill(artifact.metadata.status)),
    body && el("p.text", { dir: "auto" }, marked(body, pattern)),
    el("p.row",
      el("a.button", { href: href("explore", { name: artifact.ref }) }, "Timeline and links"),
      outsideLink(artifact.url, "Open the original"),
    ),
    artifact.parent && section("Belongs to", refLink(artifact.parent)),
    supporters(fact),
    Object.keys(artifact.metadata).length > 0 && section("Details", details(artifact.metadata)),
  ];
}

function supporters(fact) {
  const isLeader = (record) => record.ref === fact.provenance.ref;
  const records = fact.provenance_records.toSorted((one, other) => isLeader(other) - isLeader(one));
  const more = fact.supporter_count - records.length;
  const leads = (record) => records.length > 1 && isLeader(record) && pill("leads", "good");
  return section(counted(fact.supporter_count, "supporter"),
    el("ul.rows", records.map((record) => el("li.row.spread", el("span.row", refLink(record.ref), leads(record)), time(record.timestamp)))),
    more > 0 && el("p.quiet", `And ${more.toLocaleString("en")} more.`),
  );
}

function details(metadata) {
  const shown = (value) => (Array.isArray(value) ? value.map(shown).join(", ") : typeof value === "string" ? value : JSON.stringify(value));
  return el("dl", Object.entries(metadata).map(([name, value]) => [el("dt", spaced(name)), el("dd", { dir: "auto" }, shown(value))]));
}
