// Filters in the address and on the page. An address holds them as the JSON that the API takes.

import { href } from "./address.js";
import { cut, el, number, spaced, written } from "./dom.js";

/** The fields that a search is counted by. An address may also give these as parameters of their own. */
export const FACETS = ["source", "type", "status"];
const CHIPS_AT_FIRST = 8;

/** Throws if the address is damaged, so that no page silently shows more than was asked for. */
export function filtersIn(parameters) {
  let filters;
  try {
    filters = JSON.parse(parameters.filters ?? "{}");
  } catch {
    filters = null;
  }
  if (filters?.constructor !== Object) throw new Error("The filters in this address cannot be read.");
  for (const name of FACETS) {
    if (parameters[name]) filters[name] = parameters[name];
  }
  return filters;
}

/** The parameters of a page that has these words and filters. */
export function asked(q, filters) {
  const hasFilters = Object.keys(filters).length > 0;
  return { q, filters: hasFilters ? JSON.stringify(filters) : null };
}

/** The same parameters as a page has, with other words. */
export function reworded(parameters, q) {
  const kept = ["filters", ...FACETS].map((name) => [name, parameters[name]]);
  return { q, ...Object.fromEntries(kept) };
}

/** A chip for each filter in force, which removes it. */
export function chosenChips(page, q, filters) {
  return Object.entries(filters).map(([name, value]) => {
    const others = { ...filters };
    delete others[name];
    const attributes = { href: href(page, asked(q, others)), "aria-label": `Remove the filter ${name} ${written(value)}` };
    return el("a.chip.chosen", attributes, `${spaced(name)}: ${written(value)} ×`);
  });
}

/** A row of chips for each field, with every value that the matches have, and its count. */
export function facetRows(q, filters, facets) {
  const open = Object.entries(facets).filter(([name, facet]) => !(name in filters) && facet.groups.length > 0);
  return open.map(([name, facet]) => facetRow(q, filters, name, facet));
}

function facetRow(q, filters, name, { groups, total_groups: total }) {
  const chips = groups.map(({ value, count }) => {
    const target = href("search", asked(q, { ...filters, [name]: value }));
    const attributes = { href: target, title: value, "aria-label": `Only ${name} ${value}: ${number(count)}` };
    return el("a.chip", attributes, cut(spaced(value), 24), el("span.count", number(count)));
  });
  const folded = chips.slice(CHIPS_AT_FIRST);
  const note = total > groups.length && el("span.quiet.small", `The largest ${number(groups.length)} of ${number(total)}`);
  const unfold = ({ target }) => {
    target.replaceWith(...folded);
    folded[0].focus();
  };
  const more = folded.length > 0 && el("button.chip", { type: "button", onclick: unfold }, `${number(folded.length)} more`);
  return el("p.row.facet", el("span.quiet.small", name), chips.slice(0, CHIPS_AT_FIRST), more, note);
}
