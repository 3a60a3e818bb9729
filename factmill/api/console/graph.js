// One thing and what it is most strongly linked to: arrows in on the left, arrows out on the right.

import { href } from "./address.js";
import { cut, el, number, shortRef, svg } from "./dom.js";
import { wordsFor } from "./neighbours.js";
import { hueOf } from "./parts.js";

const [WIDTH, ROW, BOX, HUB] = [900, 44, 220, 170];
const MOST_ON_A_SIDE = 10;
const KEPT_END = 8;
const LOOKS = { conflicting_facts: "conflict", causal_dependency: "cause", entity_mentions: "faint", temporal_sequence: "faint" };

/** `neighbours` are the first of `total`, and `listAddress` leads to them all. */
export function graph(own, { neighbours, total }, listAddress) {
  if (total === 0) return el("p.quiet", "Nothing links to it.");
  const arrows = neighbours.map((neighbour) => arrowTo(own, neighbour));
  const sides = [true, false].map((isIncoming) => arrows.filter((each) => each.isIncoming === isIncoming).slice(0, MOST_ON_A_SIDE));
  const height = Math.max(...sides.map((side) => side.length)) * ROW + 8;
  const placed = sides.flatMap((side) => side.map((each, row) => ({ ...each, y: height / 2 + (row - (side.length - 1) / 2) * ROW })));
  const extent = placed.length < total && `The graph shows ${number(placed.length)} of the ${number(total)} that are linked. `;
  return el("div.card",
    el("div.graph", svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, role: "group", "aria-label": "Link graph" },
      placed.map((each) => edge(each, height / 2)),
      placed.map(linkedNode),
      svg("g.hub", node(own, (WIDTH - HUB) / 2, height / 2, HUB)),
    )),
    el("p.quiet.small", extent, el("a", { href: listAddress }, "List every link")),
  );
}

/** Two things may be linked in several ways, and the strongest gives the arrow its look. */
function arrowTo(own, { name, artifact, links: [strongest] }) {
  const isIncoming = strongest.direction === "in";
  const words = wordsFor(strongest);
  const [start, end] = isIncoming ? [name, own] : [own, name];
  const sentence = `${shortRef(start)} ${words} ${shortRef(end)}`;
  return { name, isIncoming, words, sentence, look: LOOKS[strongest.type] ?? "plain", isEntity: !artifact };
}

function linkedNode({ name, isIncoming, isEntity, sentence, y }) {
  const x = isIncoming ? 2 : WIDTH - BOX - 2;
  return svg("a", { href: href("explore", { name }), "aria-label": sentence }, svg("title", sentence), node(name, x, y, BOX, isEntity));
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

/** The comments on one issue differ only at the end of their names, so a long name loses its middle. */
function fitted(name, most) {
  const letters = [...name];
  if (letters.length <= most) return name;
  return cut(name, most - KEPT_END) + letters.slice(-KEPT_END).join("");
}

function node(name, x, y, width, isEntity = false) {
  return svg(`g.node.${isEntity ? "neutral" : hueOf(name.split(":")[0])}`,
    svg("rect", { x, y: y - 16, width, height: 32, rx: isEntity ? 16 : 8 }),
    svg("text", { x: x + width / 2, y: y + 4, "text-anchor": "middle" }, fitted(shortRef(name), Math.floor(width / 7.6))),
  );
}
