// One thing's merged view: what fixes, blocks and contradicts it, its timeline and its links.

import { get } from "./api.js";
import { el, go, href, shortRef, time } from "./dom.js";
import { graph } from "./graph.js";
import { empty, heading, loaded, outsideLink, pill, queryBox, refLabel, section } from "./parts.js";
import { newest } from "./search.js";
import { sourceButton } from "./source.js";

const CAUSES = { fixes: "Fixed by", blockers: "Blocked by", blocks: "Blocks", causes: "Caused by" };

export function explore({ name }, signal) {
  return [
    heading("Explore", !name && "All that the sources say about one issue, commit, person, version or file."),
    queryBox({ label: "Name", value: name, placeholder: "An issue key, a SHA, or a name such as person:ada or version:4.2", action: "Show", onSubmit: (name) => go("explore", { name }) }),
    loaded(() => (name ? entity(name, signal) : starters(signal))),
  ];
}

async function starters(signal) {
  const { results } = await newest({}, 30, signal);
  const refs = [...new Set(results.map((hit) => hit.parent?.ref ?? hit.provenance.ref))].slice(0, 12);
  return refs.length > 0 && section("Recently active", el("p.row", refs.map((name) => el("a.chip", { href: href("explore", { name }) }, shortRef(name)))));
}

async function entity(name, signal) {
  let view;
  try {
    view = await get(`entities/${encodeURIComponent(name)}`, {}, signal);
  } catch (error) {
    if (error.status !== 404) throw error;
    return empty("Nothing is known by that name", el("a", { href: href("search", { q: name }) }, "Search for it"), " instead.");
  }
  const own = [view.ref, view.entity].filter(Boolean);
  const unlisted = (view.counts.timeline ?? 0) - view.timeline.length;
  return [
    el("div.card.subject",
      el("div.row", refLabel(own[0]), pill(view.status), view.resolution !== view.status && pill(view.resolution), el("span.push", outsideLink(view.provenance?.url, "Open the original"))),
      view.title && el("h2.title", view.ref ? opener(view) : view.title),
      view.conflicts.map((conflict) => el("div.notice.warn", el("strong", "Sources disagree: "), `${conflict.why}.`, line(conflict.preferred, pill("preferred", "good")), line(conflict.other))),
      Object.entries(CAUSES).map(([list, title]) => view[list].length > 0 && section(title, view[list].map((cause) => line(cause, cause.reverted_by && pill("reverted", "bad"))))),
    ),
    section("Links", graph(own, view.links)),
    view.timeline.length > 0 && section("Timeline",
      unlisted > 0 && el("p.quiet.small", `${unlisted.toLocaleString("en")} earlier events are not shown.`),
      el("ol.timeline", view.timeline.map((event) => el("li", el("div.row.quiet.small", time(event.timestamp, true), refLabel(event.ref)), opener(event)))),
    ),
  ];
}

const opener = ({ ref, title }) => sourceButton(ref, title);
const line = (event, note) => el("div.row.line", refLabel(event.ref), opener(event), note);
