// Building the page. A string given here only ever becomes a text node or an attribute's value.

export const byId = (id) => document.getElementById(id);

/** `el("a.chip", {href}, "text", child)`. The attributes may be left out; false, null and "" children are. */
export function el(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

function build(node, classes, rest) {
  node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, rest);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

export function toast(text) {
  const note = el("p", text);
  fill(byId("toast"), note);
  setTimeout(() => note.remove(), 6000);
}

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
export const inWords = (items) => new Intl.ListFormat("en").format(items);
export const spaced = (name) => name.replaceAll("_", " ");
export const cut = (text, most) => (text.length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
export const shortRef = (ref) => ref.replace(/\b([0-9a-f]{8})[0-9a-f]{32,56}\b/, "$1");

/** Any JSON value as one line of text. */
export function written(value) {
  if (Array.isArray(value)) return value.map(written).join(", ");
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function time(iso, withHour = false) {
  if (!iso) return null;
  const style = { dateStyle: "medium", timeStyle: withHour ? "short" : undefined };
  return el("time", { datetime: iso, title: iso }, new Date(iso).toLocaleString(undefined, style));
}
