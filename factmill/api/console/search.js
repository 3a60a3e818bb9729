// Every fact that matches some words and filters, with true counts, page by page.

import { amend, go, wholeNumber } from "./address.js";
import { post } from "./api.js";
import { counted, el, fill, number } from "./dom.js";
import { chosenChips, FACETS, facetRows, filtersIn, reworded } from "./filters.js";
import { hitCard, patternOf } from "./hits.js";
import { action, empty, heading, loaded, queryBox, section } from "./parts.js";

const PAGE = 30;
const MAX_LIMIT = 1000;
const MAX_CLOSE = 10;
/** A listing needs a filter, and every fact meets this one. */
const EVERYTHING = { since: "0001-01-01T00:00:00Z" };

export const newest = (limit, signal) => post("search", { filters: EVERYTHING, limit }, signal);

export function search(parameters, signal) {
  const onSubmit = (q) => go("search", reworded(parameters, q));
  return [
    heading("Search"),
    queryBox({ label: "Search", value: parameters.q, placeholder: "Words, an issue key or a commit", action: "Search", onSubmit }),
    loaded(async () => results(parameters.q?.trim() ?? "", filtersIn(parameters), wholeNumber(parameters.shown), signal)),
  ];
}

async function results(q, filters, wanted, signal) {
  const request = { query: q, filters: q ? filters : { ...EVERYTHING, ...filters } };
  const nextPage = (limit, more) => post("search", { ...request, total: true, limit: Math.min(limit, MAX_LIMIT), ...more }, signal);
  const first = await nextPage(Math.max(PAGE, wanted), { facets: FACETS });
  const pattern = patternOf(first.query.terms);

  const summary = el("span.push.quiet.small", { role: "status" });
  const list = el("ol.stack", { "aria-label": "Results" });
  const progress = el("span.quiet.small");
  const footer = el("p.row.pager", progress, action("Show more", showMore));
  const close = el("div");
  const listed = new Set();
  let cursor;

  function add(found) {
    const cards = found.results.map((hit) => hitCard(hit, pattern));
    list.append(...cards);
    for (const hit of found.results) listed.add(hit.fact_id);
    cursor = found.cursor;
    fill(summary, summaryOf(found));
    fill(progress, `${number(list.children.length)} of ${number(found.total)}`);
    footer.hidden = !cursor;
    const mayHaveCloseOnes = found.matched !== null && !cursor;
    if (mayHaveCloseOnes) fill(close, loaded(() => closeResults(request, listed, pattern, signal)));
    return cards;
  }

  async function showMore() {
    const cards = add(await nextPage(PAGE, { cursor }));
    amend({ shown: list.children.length });
    cards[0]?.querySelector("button").focus();
  }

  add(first);
  while (cursor && list.children.length < wanted) add(await nextPage(wanted - list.children.length, { cursor }));
  return [
    el("div.filters", facetRows(q, filters, first.facets), el("p.row", chosenChips("search", q, filters), periodOf(first.query), summary)),
    first.total > 0 ? list : empty("Nothing matches", "Try other words, or fewer filters."),
    footer,
    close,
  ];
}

function summaryOf({ total, matched, query, degraded }) {
  const facts = counted(total, "fact");
  if (matched === null) return `${facts}, newest first`;
  let which = "";
  if (query.terms.length > 1 && total > 0) {
    which = matched === "every_word" ? " with every word" : " with some of the words, as none has all";
  }
  const ranked = degraded.includes("vectors") ? " by keyword" : "";
  return `${facts}${which}. The best${ranked} come first, then the newest.`;
}

/** The period that a phrase in the query was read as. */
function periodOf({ since, until }) {
  const day = (iso) => iso.slice(0, "2020-01-01".length);
  const bounds = [since && `since ${day(since)}`, until && `before ${day(until)}`].filter(Boolean);
  return bounds.length > 0 && el("span.pill.neutral", bounds.join(", "));
}

/** What a plain search ranks highest by meaning, by a link or by some of the words, although it is no match. */
async function closeResults(request, listed, pattern, signal) {
  const found = await post("search", { ...request, limit: PAGE }, signal);
  const others = found.results.filter((hit) => !listed.has(hit.fact_id)).slice(0, MAX_CLOSE);
  if (others.length === 0) return null;
  return section("The closest of the rest", el("ol.stack", { "aria-label": "Closest" }, others.map((hit) => hitCard(hit, pattern))));
}
