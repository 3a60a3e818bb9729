// One thing's merged view: what fixes, blocks and contradicts it, its timeline and its links.

import { go, href, wholeNumber } from "./address.js";
import { get } from "./api.js";
import { counted, el, number, shortRef, spaced, time } from "./dom.js";
import { enrichedRecord } from "./enriched.js";
import { graph } from "./graph.js";
import { neighbourList, neighboursOf } from "./neighbours.js";
import { empty, heading, loaded, outsideLink, pill, queryBox, refLabel, section } from "./parts.js";
import { newest } from "./search.js";
import { sourceButton, titleAndText } from "./source.js";

/** Each causal list of a view, with its heading and the kind of link that holds all of it. */
const CAUSES = {
  fixes: ["Fixed by", "causal_dependency.fixes.in"],
  blockers: ["Blocked by", "causal_dependency.blocks.in"],
  blocks: ["Blocks", "causal_dependency.blocks.out"],
  causes: ["Caused by", "causal_dependency.causes.in"],
};

export function explore(parameters, signal) {
  const { name } = parameters;
  const placeholder = "An issue key, a SHA, or a name such as person:ada or version:4.2";
  return [
    heading("Explore", !name && "All that the sources say about one issue, commit, person, version or file."),
    queryBox({ label: "Name", value: name, placeholder, action: "Show", onSubmit: (name) => go("explore", { name }) }),
    loaded(() => (name ? entity(parameters, signal) : starters(signal))),
  ];
}

async function starters(signal) {
  const { results } = await newest(30, signal);
  const refs = [...new Set(results.map((hit) => hit.parent?.ref ?? hit.provenance.ref))].slice(0, 12);
  const chips = refs.map((name) => el("a.chip", { href: href("explore", { name }) }, shortRef(name)));
  return chips.length > 0 && section("Recently active", el("p.row", chips));
}

/** With `links` in the address, the page is the list of that kind of link, or of `all`. */
async function entity({ name, links, offset }, signal) {
  let view;
  try {
    view = await get(`entities/${encodeURIComponent(name)}`, {}, signal);
  } catch (error) {
    if (error.status !== 404) throw error;
    return empty("Nothing is known by that name", el("a", { href: href("search", { q: name }) }, "Search for it"), " instead.");
  }
  const [found, artifact] = await Promise.all([
    neighboursOf(name, links, wholeNumber(offset), signal),
    view.ref && get(`artifacts/${encodeURIComponent(view.ref)}`, {}, signal),
  ]);
  if (links) {
    const back = el("a", { href: href("explore", { name }) }, "Back to the overview");
    return [el("div.card.subject", identity(view), back), neighbourList(name, links, wholeNumber(offset), found)];
  }
  return [
    el("div.card.subject",
      identity(view),
      artifact && ownText(artifact),
      conflicts(view, name),
      causes(view, name),
      artifact && enrichedRecord(artifact.ref),
    ),
    section("Links", graph(view.ref ?? view.entity, found, href("explore", { name, links: "all" }))),
    view.timeline.length > 0 && timeline(view, name),
  ];
}

function identity(view) {
  return [
    el("div.row",
      refLabel(view.ref ?? view.entity),
      pill(view.status),
      view.resolution !== view.status && pill(view.resolution),
      el("span.push", outsideLink(view.provenance?.url, "Open the original")),
    ),
    view.ref && el("h2.title", opener(view)),
  ];
}

function ownText(artifact) {
  const { text } = titleAndText(artifact.fact);
  const kind = `${spaced(artifact.artifact_type)} from ${artifact.source}`;
  return [
    el("p.row.quiet.small", kind, time(artifact.updated ?? artifact.timestamp, true)),
    text && el("p.text.own", { dir: "auto", tabindex: 0 }, text),
  ];
}

function conflicts(view, name) {
  const notices = view.conflicts.map(({ words, why, preferred, other }) => el("div.notice.warn",
    el("p.words", { dir: "auto" }, `Sources disagree: ${shortRef(words)}`),
    line(preferred),
    line(other),
    el("p.line.quiet.small.sentence", `${why}.`),
  ));
  const rest = view.ref ? href("explore", { name, links: "all" }) : href("conflicts");
  return [notices, cutNote(view, "conflicts", "conflict", rest)];
}

function causes(view, name) {
  return Object.entries(CAUSES).filter(([list]) => view[list].length > 0).map(([list, [title, links]]) => {
    const lines = view[list].map((cause) => line(cause, cause.reverted_by && pill("reverted", "bad")));
    return section(title, lines, cutNote(view, list, "link", href("explore", { name, links })));
  });
}

function timeline(view, name) {
  const entry = (event) => el("li", el("div.row.quiet.small", time(event.timestamp, true), refLabel(event.ref)), opener(event));
  return section("Timeline",
    cutNote(view, "timeline", "event", href("explore", { name, links: "all" })),
    el("ol.timeline", view.timeline.map(entry)),
  );
}

/** Says that one of a view's lists is cut, if it is, and leads to the rest. */
function cutNote(view, list, noun, rest) {
  const shown = view[list].length;
  if (!(view.counts[list] > shown)) return null;
  const note = `The newest ${number(shown)} of ${counted(view.counts[list], noun)}. `;
  return el("p.line.quiet.small", note, el("a", { href: rest }, "See the rest"));
}

const opener = ({ ref, title }) => sourceButton(ref, title);
const line = (event, note) => el("div.row.line", refLabel(event.ref), opener(event), note);
