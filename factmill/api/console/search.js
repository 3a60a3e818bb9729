import { post } from "./api.js";
import { counted, cut, el, go, href, spaced, time } from "./dom.js";
import { action, empty, heading, literal, loaded, marked, pill, queryBox, refLabel } from "./parts.js";
import { sourceButton } from "./source.js";

const PAGE = 30;
const FACETS = { source: (hit) => hit.provenance.source, type: (hit) => hit.provenance.artifact_type, status: (hit) => hit.metadata.status };

/** A listing needs a filter, and every fact meets this one. */
export const newest = (filters, limit, signal, cursor) => post("search", { filters: { since: "1900-01-01T00:00:00Z", ...filters }, limit, cursor }, signal);

export function search({ q, ...given }, signal) {
  const filters = Object.fromEntries(Object.entries(given).filter(([name]) => Object.hasOwn(FACETS, name)));
  return [
    heading("Search"),
    queryBox({ label: "Search", value: q, placeholder: "Words, an issue key or a commit", action: "Search", onSubmit: (q) => go("search", { q, ...filters }) }),
    loaded(() => results(q, filters, signal)),
  ];
}

async function results(q, filters, signal) {
  let found = await (q ? post("search", { query: q, filters, limit: PAGE }, signal) : newest(filters, PAGE, signal));
  const stems = found.query.terms.map((term) => literal(term.replace(/(?<=...)i$/, "")));
  const pattern = stems.length ? new RegExp(`(?<![\\p{L}\\d])(?:${stems.join("|")})\\p{L}{0,5}(?![\\p{L}\\d])`, "giu") : null;
  const list = el("ol.stack", { "aria-label": "Results" }, found.results.map((hit) => hitCard(hit, pattern)));
  const more = action("Show more", async () => {
    found = await newest(filters, PAGE, signal, found.cursor);
    const cards = found.results.map((hit) => hitCard(hit));
    list.append(...cards);
    cards[0]?.querySelector("button").focus();
    more.hidden = !found.cursor;
  }, { hidden: !found.cursor });
  const summary = q ? `${counted(found.results.length, "result")}, best first` : `${counted(found.total, "fact")}, newest first`;
  const byKeyword = q && found.degraded.includes("vectors") ? " · by keyword alone" : "";
  return [
    el("p.row.facets", facets(q, filters, found.results), el("span.push.quiet.small", { role: "status" }, summary + byKeyword)),
    found.results.length ? list : empty("Nothing matches", "Try other words, or fewer filters."),
    el("p.pager", more),
  ];
}

function facets(q, filters, hits) {
  return Object.entries(FACETS).map(([name, valueOf]) => {
    const chip = (value, next) => ({ href: href("search", { q, ...filters, [name]: next }), "aria-label": `${next ? "Only" : "Remove the filter"} ${name} ${value}` });
    if (filters[name]) return el("a.chip.chosen", chip(filters[name], ""), `${name}: ${filters[name]} ×`);
    const values = [...new Set(hits.map(valueOf))].filter((value) => value && typeof value === "string");
    return values.length > 1 && el("span.row.facet", el("span.quiet.small", name), values.slice(0, 5).map((value) => el("a.chip", chip(value, value), cut(spaced(value), 24))));
  });
}

export function hitCard(hit, pattern) {
  const title = hit.content.trim().split("\n")[0];
  const passage = (hit.passage.startsWith(title) ? hit.passage.slice(title.length) : hit.passage).trim();
  const lead = Math.max(0, (pattern ? passage.search(pattern) : 0) - 80);
  return el("li.card.hit",
    el("div.row",
      refLabel(hit.provenance.ref),
      pill(hit.metadata.status),
      hit.supporter_count > 1 && pill(counted(hit.supporter_count, "supporter"), "good"),
      hit.duplicates.length > 0 && pill(counted(hit.duplicates.length, "near-duplicate")),
      hit.via && pill(`by a link: ${spaced(hit.via.label ?? hit.via.type)}`),
      el("span.push.quiet.small", time(hit.updated ?? hit.timestamp)),
    ),
    sourceButton(hit.provenance.ref, marked(cut(title, 200), pattern), pattern ? [passage] : []),
    passage && el("p.excerpt", { dir: "auto" }, lead > 0 && "…", marked(cut(passage.slice(lead), 320), pattern)),
    hit.parent?.title && el("p.quiet.small", `On ${hit.parent.key}: ${hit.parent.title}`),
  );
}
