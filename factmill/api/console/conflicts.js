// Where sources disagree. The page follows the server, so a conflict goes when it is resolved.

import { wholeNumber } from "./address.js";
import { get } from "./api.js";
import { counted, el, shortRef, time } from "./dom.js";
import { empty, followed, heading, pager, pill, refLabel } from "./parts.js";
import { sourceButton } from "./source.js";

const PAGE = 25;
const LABELS = { value: "Different values", negation: "One denies the other", status: "Status in doubt" };

export function conflicts(parameters, signal) {
  const offset = wholeNumber(parameters.offset);
  const load = () => get("conflicts", { limit: PAGE, offset }, signal);
  return [
    heading("Conflicts", "Where sources disagree. A conflict goes away by itself once the sources are put right."),
    followed(signal, load, (found) => describe(found, offset)),
  ];
}

function describe({ conflicts, total }, offset) {
  if (total === 0) return empty("No conflicts", "No two sources in this scope are known to disagree.");
  return [
    el("p.facets.quiet.small", { role: "status" }, `${counted(total, "conflict")}, newest first`),
    el("ol.stack", conflicts.map(card)),
    pager("conflicts", {}, offset, PAGE, total),
  ];
}

function card({ label, why, words, tied, preferred, other }) {
  return el("li.card.conflict",
    el("div.row", pill(LABELS[label] ?? label, "warn"), tied && pill("Neither is preferred")),
    words && el("p.words", { dir: "auto" }, shortRef(words)),
    el("div.sides", side(preferred, !tied), side(other, false)),
    el("p.quiet.sentence", `${why}.`),
  );
}

function side({ ref, title, status, time: when }, isPreferred) {
  return el(isPreferred ? "div.hit.preferred" : "div.hit",
    el("div.row", refLabel(ref), pill(status), isPreferred && pill("preferred", "good")),
    sourceButton(ref, title),
    el("p.quiet.small", time(when, true)),
  );
}
