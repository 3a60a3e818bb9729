// All that is linked to one thing, by kind of link and page by page.

import { href } from "./address.js";
import { get } from "./api.js";
import { el, number, spaced, time } from "./dom.js";
import { empty, pager, pill, refLink, section } from "./parts.js";
import { sourceButton } from "./source.js";

const PAGE = 50;
/** What a link says of the thing at its start, and of the thing at its end. */
const WORDING = {
  conflicting_facts: ["contradicts", "contradicted by"],
  near_duplicate: ["repeats", "repeated by"],
  references: ["refers to", "referred to by"],
  entity_mentions: ["mentions", "mentioned by"],
  temporal_sequence: ["comes before", "comes after"],
  fixes: ["fixes", "fixed by"],
  reverts: ["reverts", "reverted by"],
  blocks: ["blocks", "blocked by"],
  causes: ["causes", "caused by"],
  duplicates: ["duplicates", "duplicated by"],
};

/** `kind` may be left out, or be "all". */
export function neighboursOf(name, kind, offset, signal) {
  const query = { kind: kind === "all" ? null : kind, offset, limit: PAGE };
  return get(`neighbours/${encodeURIComponent(name)}`, query, signal);
}

/** The words for a link, read from its start, or with `direction` "in" from its end. */
export function wordsFor({ type, label }, direction = "out") {
  const isNamedByLabel = label && type !== "conflicting_facts";
  const name = isNamedByLabel ? label : type;
  const [active, passive] = Object.hasOwn(WORDING, name) ? WORDING[name] : [spaced(name), `${spaced(name)}, from`];
  return direction === "out" ? active : passive;
}

function kindInWords(link) {
  const words = wordsFor(link, link.direction);
  return link.type === "conflicting_facts" ? `${words} (${link.label})` : words;
}

export function neighbourList(name, kind, offset, { neighbours, total, kinds }) {
  const chip = (links, ...text) => el(links === kind ? "a.chip.chosen" : "a.chip", { href: href("explore", { name, links }) }, text);
  const chips = kinds.map((each) => chip(each.kind, kindInWords(each), el("span.count", number(each.count))));
  return section("Links",
    el("p.row", chip("all", "All"), chips, el("span.push.quiet.small", { role: "status" }, `${number(total)} linked`)),
    total > 0 ? el("ol.rows.neighbours", { "aria-label": "Linked" }, neighbours.map(row)) : empty("Nothing is linked in this way"),
    pager("explore", { name, links: kind }, offset, PAGE, total),
  );
}

function row({ name, artifact, updated, links }) {
  return el("li",
    el("div.row", links.map((link) => pill(kindInWords(link))), refLink(name), el("span.push.quiet.small", time(updated))),
    artifact && sourceButton(name, artifact.title),
  );
}
