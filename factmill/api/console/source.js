// The panel that opens an artifact: its text with the cited words marked, its supporters and its records.

import { address, amend, amended, href } from "./address.js";
import { get } from "./api.js";
import { byId, counted, el, fill, number, spaced, time } from "./dom.js";
import { enrichedRecord } from "./enriched.js";
import { action, fields, icon, literal, loaded, marked, outsideLink, pill, refLabel, refLink, section } from "./parts.js";

let opener = null;
/** The ref that the panel shows, or null. */
let shown = null;
/** The stretches to mark, and the ref that they are in. */
let marks = { ref: null, quotes: [] };

/** The panel has an entry of its own in the history, so that Back closes it. */
export function openSource(ref, quotes = []) {
  if (!byId("source").contains(document.activeElement)) opener = document.activeElement;
  marks = { ref, quotes };
  if (shown === null) history.pushState({ ...history.state, closesByBack: true }, "", amended({ open: ref }));
  else amend({ open: ref });
  showSource({ afresh: true });
}

/** An address does not hold the quotes, so a page that was opened with a source gives them once it has them. */
export function markSource(citations) {
  const citation = citations.find(({ ref }) => ref === shown);
  if (!citation || marks.ref === shown) return;
  marks = citation;
  showSource({ afresh: true });
}

export function closeSource() {
  if (shown === null) return;
  if (history.state?.closesByBack) {
    hide();
    history.back();
  } else {
    amend({ open: null });
    hide();
  }
}

/** Make the panel show what the address names. */
export function showSource({ afresh = false } = {}) {
  const ref = address().parameters.open;
  if (!ref) return hide();
  if (ref === shown && !afresh) return;
  shown = ref;
  const quotes = marks.ref === ref ? marks.quotes : [];
  const body = loaded(async () => {
    const artifact = await get(`artifacts/${encodeURIComponent(ref)}`);
    const fact = await get(`facts/${artifact.fact_id}`);
    requestAnimationFrame(() => body.querySelector("mark")?.scrollIntoView({ block: "nearest" }));
    return describe(artifact, fact, quotes);
  });
  const close = el("button.bare", { type: "button", "aria-label": "Close", onclick: closeSource }, icon("close"));
  const panel = fill(byId("source"), el("div.row.spread", refLabel(ref), close), body);
  panel.hidden = false;
  panel.focus({ preventScroll: true });
}

function hide() {
  const panel = byId("source");
  if (panel.contains(document.activeElement)) opener?.focus({ preventScroll: true });
  fill(panel).hidden = true;
  shown = null;
}

/** A title that opens its artifact. */
export function sourceButton(ref, title, quotes) {
  return el("button.opener", { type: "button", dir: "auto", onclick: () => openSource(ref, quotes) }, title || "No title");
}

/** A fact's title and the rest of its text. A first line of over 200 characters is no title. */
export function titleAndText(fact) {
  const [, title, rest] = fact.content.trim().match(/^([^\n]{0,200}(?=\n|$))?(.*)$/s);
  return { title, text: [rest.trim(), fact.body].filter(Boolean).join("\n\n") };
}

function describe(artifact, fact, quotes) {
  const stretches = quotes.map((quote) => literal(quote.trim()).replace(/\s+/g, "\\s+")).filter(Boolean);
  const pattern = stretches.length ? new RegExp(stretches.join("|"), "giu") : null;
  const { title, text } = titleAndText(fact);
  return [
    title && el("h2.title", { dir: "auto" }, marked(title, pattern)),
    el("p.row.quiet", spaced(artifact.artifact_type), time(artifact.updated ?? artifact.timestamp, true), pill(artifact.metadata.status)),
    text && el("p.text", { dir: "auto" }, marked(text, pattern)),
    el("p.row",
      el("a.button", { href: href("explore", { name: artifact.ref }) }, "Timeline and links"),
      outsideLink(artifact.url, "Open the original"),
    ),
    artifact.parent && section("Belongs to", refLink(artifact.parent)),
    supporters(fact),
    Object.keys(artifact.metadata).length > 0 && section("Details", fields(artifact.metadata)),
    enrichedRecord(artifact.ref),
  ];
}

function supporters(fact) {
  const isLeader = (record) => record.ref === fact.provenance.ref;
  const list = el("ul.rows");
  const more = action("Show more", async () => {
    const next = await get(`facts/${fact.id}`, { offset: list.children.length });
    add(next);
  });
  const progress = el("span.quiet.small");
  const footer = el("p.row", progress, more);

  function row(record) {
    const leads = fact.supporter_count > 1 && isLeader(record) && pill("leads", "good");
    return el("li.row.spread", el("span.row", refLink(record.ref), leads), time(record.timestamp));
  }

  function add({ provenance_records: records, supporter_count: total }) {
    const leaderFirst = records.toSorted((one, other) => isLeader(other) - isLeader(one));
    list.append(...leaderFirst.map(row));
    fill(progress, `${number(list.children.length)} of ${number(total)}`);
    footer.hidden = list.children.length >= total;
  }

  add(fact);
  return section(counted(fact.supporter_count, "supporter"), list, footer);
}
