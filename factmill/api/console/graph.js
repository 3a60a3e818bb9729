// One thing and what it links to: arrows in on the left, arrows out on the right.

import { counted, cut, el, href, shortRef, svg } from "./dom.js";
import { hueOf } from "./parts.js";

const [WIDTH, ROW, BOX, HUB] = [900, 44, 220, 170];
const MOST = 10;
// Strongest first. Two things may be linked in several ways, and the strongest gives the arrow its look.
const KINDS = {
  conflicting_facts: ["contradicts", "conflict"],
  causal_dependency: [null, "cause"],
  near_duplicate: ["repeats", "plain"],
  references: ["refers to", "plain"],
  entity_mentions: ["mentions", "faint"],
  temporal_sequence: ["comes before", "faint"],
};

/** `own` has the names of the thing itself: its ref, its entity, or both. */
export function graph(own, links) {
  const neighbours = neighboursOf(own, links);
  if (!neighbours.length) return el("p.quiet", "Nothing links to it.");
  const sides = [true, false].map((isIncoming) => neighbours.filter((each) => each.isIncoming === isIncoming).slice(0, MOST));
  const height = Math.max(...sides.map((side) => side.length)) * ROW + 8;
  const placed = sides.flatMap((side) => side.map((each, row) => ({ ...each, y: height / 2 + (row - (side.length - 1) / 2) * ROW })));
  const hidden = neighbours.length - placed.length;
  return el("div.card.graph",
    svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, role: "group", "aria-label": "Link graph" },
      placed.map((each) => edge(each, height / 2)),
      placed.map((each) => svg("a", { href: href("explore", { name: each.name }), "aria-label": each.sentence },
        svg("title", each.sentence), node(each.name, each.isIncoming ? 2 : WIDTH - BOX - 2, each.y, BOX, each.isEntity),
      )),
      svg("g.hub", node(own[0], (WIDTH - HUB) / 2, height / 2, HUB)),
    ),
    hidden > 0 && el("p.quiet.small", `And ${counted(hidden, "other link")}.`),
  );
}

function neighboursOf(own, links) {
  const found = new Map();
  for (const [type, [verb, look]] of Object.entries(KINDS)) {
    for (const link of links.filter((link) => link.type === type)) {
      const isIncoming = own.includes(link.to);
      const name = isIncoming ? link.from : link.to;
      const words = type === "references" ? (link.label ?? verb) : (verb ?? link.label);
      const sentence = `${shortRef(link.from)} ${words} ${shortRef(link.to)}`;
      if (!own.includes(name) && !found.has(name)) {
        found.set(name, { name, isIncoming, words, look, sentence, isEntity: type === "entity_mentions" && !isIncoming });
      }
    }
  }
  return [...found.values()];
}

function edge({ isIncoming, y, words, look }, middle) {
  const [outer, inner] = isIncoming ? [BOX + 2, (WIDTH - HUB) / 2] : [WIDTH - BOX - 2, (WIDTH + HUB) / 2];
  const knee = outer + (inner - outer) * 0.6;
  const bend = (knee + inner) / 2;
  const tip = isIncoming ? knee : outer - 1;
  return svg(`g.edge.${look}`,
    svg("path", { d: `M${outer} ${y}H${knee}C${bend} ${y} ${bend} ${middle} ${inner} ${middle}` }),
    svg("path.tip", { d: `M${tip} ${y}l-7 -3.5v7z` }),
    svg("text", { x: outer + (isIncoming ? 7 : -11), y: y - 7, "text-anchor": isIncoming ? "start" : "end" }, words),
  );
}

function node(name, x, y, width, isEntity = false) {
  return svg(`g.node.${isEntity ? "neutral" : hueOf(name.split(":")[0])}`,
    svg("rect", { x, y: y - 16, width, height: 32, rx: isEntity ? 16 : 8 }),
    svg("text", { x: x + width / 2, y: y + 4, "text-anchor": "middle" }, cut(shortRef(name), Math.floor(width / 7.6))),
  );
}
