// A search result as a card.

import { counted, cut, el, spaced, time } from "./dom.js";
import { literal, marked, pill, refLabel } from "./parts.js";
import { sourceButton } from "./source.js";

/** A pattern for the words that begin with a query's stems, or null if it has none. */
export function patternOf(terms) {
  if (terms.length === 0) return null;
  // The stem of "query" is "queri", and the word itself must be found too.
  const stems = terms.map((term) => literal(term.replace(/(?<=...)i$/, "")));
  return new RegExp(`(?<![\\p{L}\\d])(?:${stems.join("|")})\\p{L}{0,5}(?![\\p{L}\\d])`, "giu");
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
