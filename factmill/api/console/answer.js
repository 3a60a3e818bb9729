// An Answer, with markers and sources that open what they cite.

import { counted, el, number } from "./dom.js";
import { render } from "./markdown.js";
import { pill, refLabel } from "./parts.js";
import { openSource } from "./source.js";

// The list is shown as cards instead. Every line of it starts with a marker, which no source's text can.
const SOURCES = /\n\n(?:#+ Sources|Sources:)\n(?:\n- \[\d+\] .*)+\s*$/;

const open = (citation) => () => openSource(citation.ref, citation.quotes);

export function answerText(answer) {
  const marker = (n) => {
    const citation = answer.citations.find((each) => each.n === n);
    const label = `Source ${n}: ${citation?.ref}`;
    return citation ? el("button.marker", { type: "button", "aria-label": label, title: citation.ref, onclick: open(citation) }, n) : ` [${n}]`;
  };
  const text = answer.format === "json" ? JSON.parse(answer.answer).answer : answer.answer;
  return el("div.prose", render(text.replace(SOURCES, ""), marker));
}

export function verdict(answer) {
  if (answer.refused) return pill("No answer in the sources");
  return answer.citations.length > 0 && [
    pill(`Confidence ${Math.round(answer.confidence * 100)}%`, answer.low_confidence ? "warn" : "good"),
    answer.conflicts.length > 0 && pill(counted(answer.conflicts.length, "conflict"), "bad"),
  ];
}

export function provenance({ metadata, cache, citations }) {
  const writer = metadata.model ? `Written by ${metadata.model}, and checked` : citations.length > 0 && "Quoted from the sources";
  return el("span.quiet.small", [writer, cache === "miss" ? `${number(metadata.latency_ms)} ms` : "cached"].filter(Boolean).join(" · "));
}

export function citationCards(answer) {
  return el("ol.citations", answer.citations.map((citation) =>
    el("li", el("button.card.citation", { type: "button", onclick: open(citation) },
      el("span.row", el("span.marker", citation.n), refLabel(citation.ref)),
      el("q", { dir: "auto" }, citation.quotes.join(" … ")),
    )),
  ));
}
