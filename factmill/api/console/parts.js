// The pieces that several pages share.

import { anotherToken } from "./access.js";
import { href } from "./address.js";
import { pause } from "./api.js";
import { el, fill, number, shortRef, spaced, svg, toast, written } from "./dom.js";

const HUES = 6;
const FOLLOW_SECONDS = 2;
const ICONS = {
  ask: "M4 5h16v11H11l-5 4v-4H4z",
  search: "M4 11a7 7 0 1 0 14 0a7 7 0 1 0-14 0M16 16l5 5",
  explore: "M3 12a3 3 0 1 0 6 0a3 3 0 1 0-6 0M15 6a3 3 0 1 0 6 0a3 3 0 1 0-6 0M15 18a3 3 0 1 0 6 0a3 3 0 1 0-6 0M9 11l6-4M9 13l6 4",
  conflicts: "M12 4l9 16H3zM12 10v4M12 17v.01",
  watches: "M2 12c5-9 15-9 20 0c-5 9-15 9-20 0M9 12a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
  letters: "M3 6h18v13H3zM3 7l9 7l9-7",
  pipeline: "M3 12h4l3-8l4 16l3-8h4",
  close: "M6 6l12 12M18 6L6 18",
  outside: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
};

export const icon = (name) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

/** A class that gives one source the same colour everywhere. */
export const hueOf = (source) => `hue${[...source].reduce((sum, letter) => (sum * 7 + letter.codePointAt(0)) % 9973, 0) % HUES}`;

export function refLabel(ref) {
  const [source, ...id] = shortRef(ref).split(":");
  return el("span.ref", { title: ref }, el(`span.tag.${hueOf(source)}`, source), el("span.id", id.join(":")));
}

export const refLink = (ref) => el("a.plain", { href: href("explore", { name: ref }) }, refLabel(ref));
export const pill = (text, tone = "neutral") => text && el(`span.pill.${tone}`, String(text));
export const heading = (title, about) => el("div.heading", el("h1", title), about && el("p.quiet", about));
export const section = (title, ...body) => el("section", el("h2", title), body);
export const empty = (title, ...advice) => el("div.empty", el("h2", title), el("p.quiet", advice));
export const waiting = () => el("div.card.waiting", { role: "status", "aria-label": "Loading" }, el("i"), el("i"), el("i"));

export function failure(error) {
  const reason = el("span.sentence", { role: "alert" }, error.message);
  return el("p.notice.bad.row.spread", reason, error.status === 403 && anotherToken());
}

/** A list of names and their values. */
export function fields(values) {
  const rows = Object.entries(values).map(([name, value]) => [el("dt", spaced(name)), el("dd", { dir: "auto" }, written(value))]);
  return el("dl", rows);
}

/** An artifact's URL is whatever its producer wrote, so only the web's own schemes become links. */
export function outsideLink(url, text) {
  return /^https?:\/\//i.test(url ?? "") && el("a.outside", { href: url, target: "_blank", rel: "noopener noreferrer" }, text, icon("outside"));
}

export function queryBox({ label, value, placeholder, action, onSubmit, maxlength = 2000 }) {
  const input = el("input", { value, placeholder, "aria-label": label, autocomplete: "off", maxlength, dir: "auto" });
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(input.value.trim(), input);
  };
  return el("form.query", { onsubmit }, input, el("kbd", { "aria-hidden": "true" }, "/"), el("button.primary", action));
}

/** A placeholder that becomes what `load` gives, or the reason why it could not. */
export function loaded(load) {
  const place = el("div", waiting());
  load().then(
    (content) => settle(place, content),
    (error) => error.name === "AbortError" || settle(place, failure(error)),
  );
  return place;
}

/** Fill a placeholder, and tell the frame, which may be waiting to scroll to something in it. */
export function settle(place, content) {
  fill(place, content);
  place.dispatchEvent(new Event("settled", { bubbles: true }));
}

/** Call `read` every two seconds while the page is in view. A failure shows in `trouble` until a call succeeds. */
export async function poll(signal, trouble, read) {
  while (!signal.aborted) {
    try {
      await read();
      fill(trouble);
    } catch (error) {
      if (signal.aborted) return;
      if (trouble.textContent !== error.message) fill(trouble, failure(error));
      if (error.status === 401 || error.status === 403) return;
    }
    do {
      await pause(FOLLOW_SECONDS);
    } while (document.hidden && !signal.aborted);
  }
}

/** A placeholder that shows `draw` of what `load` gives, and is drawn again whenever that changes. */
export function followed(signal, load, draw) {
  const trouble = el("div");
  const place = el("div", waiting());
  let drawn = null;
  poll(signal, trouble, async () => {
    const data = await load().catch((error) => {
      if (drawn === null) fill(place);
      throw error;
    });
    if (JSON.stringify(data) !== drawn) {
      drawn = JSON.stringify(data);
      settle(place, draw(data));
    }
  });
  return [trouble, place];
}

/** A button that cannot be pressed twice at once. It stays enabled, because a disabled one loses the focus. */
export function action(text, work, attributes = {}) {
  const onclick = async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      toast(error.message);
    } finally {
      button.ariaBusy = null;
    }
  };
  const button = el("button", { type: "button", onclick, ...attributes }, text);
  return button;
}

export function pager(page, parameters, offset, size, total) {
  const link = (text, to) => el("a.button", { href: href(page, { ...parameters, offset: to }) }, text);
  if (offset === 0 && total <= size) return null;
  // The list may have become shorter than the address says, and then the way back is to its last page.
  const previous = Math.max(0, Math.min(offset, total) - size);
  const last = Math.min(total, offset + size);
  return el("nav.row.pager", { "aria-label": "More" },
    offset > 0 && link("Previous", previous),
    offset < total && el("span.quiet", `${number(offset + 1)} to ${number(last)} of ${number(total)}`),
    offset + size < total && link("Next", offset + size),
  );
}

/** The text, with each match of a global pattern marked. */
export function marked(text, pattern) {
  const parts = [];
  let from = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    parts.push(text.slice(from, match.index), el("mark", match[0]));
    from = match.index + match[0].length;
  }
  return [...parts, text.slice(from)];
}

export const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
