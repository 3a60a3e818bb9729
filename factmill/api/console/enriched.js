// An artifact's enriched record, as a consumer of the topic `enriched` gets it.

import { href } from "./address.js";
import { get } from "./api.js";
import { counted, el, number } from "./dom.js";
import { fields, loaded } from "./parts.js";

/** The record is read only when it is unfolded, since on Kafka the first look-up reads the whole topic. */
export function enrichedRecord(ref) {
  const unfold = () => details.append(loaded(async () => describe(await get(`enriched/${encodeURIComponent(ref)}`))));
  const details = el("details", el("summary", "Enriched record"));
  details.addEventListener("toggle", unfold, { once: true });
  return el("section", details);
}

function describe(record) {
  const { entities, links, comments } = record.counts;
  const has = [counted(entities, "entity", "entities"), counted(links, "link"), counted(comments, "comment")];
  const cuts = [
    record.entities.length < entities && `It lists ${number(record.entities.length)} of the entities.`,
    record.links.length < links && `It lists ${number(record.links.length)} of the links.`,
    record.cut && "Its body is cut.",
  ].filter(Boolean);
  const entityChip = (name) => el("a.chip", { href: href("explore", { name }) }, name);
  return el("div.stack", { role: "group", "aria-label": "Enriched record" },
    fields({ etag: record.etag, has }),
    cuts.length > 0 && el("p.quiet.small", cuts.join(" ")),
    el("div.row", record.entities.map(entityChip)),
    el("pre", { tabindex: 0 }, JSON.stringify(record, null, 2)),
  );
}
