// How a question was read, so that the reader can tell whether it was understood.

import { el, spaced, written } from "./dom.js";
import { pill } from "./parts.js";

const KINDS = {
  artifact: "a question about one artifact",
  thread: "a question about one issue",
  list: "a list",
  count: "a count",
  group: "a grouped count",
  trend: "a trend",
  metric: "a question about a metric",
  search: "a search",
  chat: "small talk",
  compound: "several questions",
};

export function howItWasRead(reading) {
  if (!reading) return null;
  const plan = { about: reading.subject, asks: reading.asked, by: reading.group, order: reading.order, limit: reading.limit };
  const parts = [...Object.entries(plan), ...Object.entries(reading.filters)].filter(([, value]) => value != null && value !== "");
  return el("p.row.small", { role: "group", "aria-label": "Reading" },
    el("span.quiet", `Read as ${KINDS[reading.kind] ?? reading.kind}`),
    parts.map(([name, value]) => pill(`${spaced(name)}: ${condition(value)}`)),
    Object.entries(reading.corrected).map(([word, meant]) => pill(`“${word}” read as “${meant}”`, "warn")),
    reading.unused.length > 0 && pill(`not used: ${reading.unused.join(", ")}`, "warn"),
  );
}

/** A filter's value in words. Those named `not`, `any_of` and `has` hold fields of their own. */
function condition(value) {
  if (Array.isArray(value)) return value.map(condition).join(", ");
  if (value?.constructor === Object) {
    return Object.entries(value).map(([name, inner]) => `${spaced(name)} ${condition(inner)}`).join("; ");
  }
  return written(value).replace(/T00:00:00(?:Z|\+00:00)$/, "");
}
