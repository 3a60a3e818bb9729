import { get } from "./api.js";
import { el, time } from "./dom.js";
import { empty, heading, loaded, pager, pill, refLabel } from "./parts.js";
import { sourceButton } from "./source.js";

const PAGE = 25;
const LABELS = { value: "Different values", negation: "One denies the other", status: "Status in doubt" };

export function conflicts(parameters, signal) {
  const offset = Number(parameters.offset) || 0;
  return [
    heading("Conflicts", "Where sources disagree. A conflict goes away by itself once the sources are put right."),
    loaded(async () => {
      const { conflicts, total } = await get("conflicts", { limit: PAGE, offset }, signal);
      if (!total) return empty("No conflicts", "No two sources in this scope are known to disagree.");
      return [el("ol.stack", conflicts.map(card)), pager("conflicts", {}, offset, PAGE, total)];
    }),
  ];
}

function card({ label, why, preferred, other }) {
  return el("li.card.conflict",
    el("div.row", pill(LABELS[label] ?? label, "warn")),
    el("div.sides", side(preferred, true), side(other, false)),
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
