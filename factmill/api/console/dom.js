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

export function href(page, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return `#/${page}${query.size ? "?" : ""}${query}`;
}

export function go(page, parameters) {
  const target = href(page, parameters);
  if (location.hash === target) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = target;
}

export function toast(text) {
  const note = el("p", text);
  fill(byId("toast"), note);
  setTimeout(() => note.remove(), 6000);
}

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const spaced = (name) => name.replaceAll("_", " ");
export const cut = (text, most) => (text.length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
export const shortRef = (ref) => ref.replace(/\b([0-9a-f]{8})[0-9a-f]{32,56}\b/, "$1");

export function time(iso, withHour = false) {
  if (!iso) return null;
  const style = { dateStyle: "medium", timeStyle: withHour ? "short" : undefined };
  return el("time", { datetime: iso, title: iso }, new Date(iso).toLocaleString(undefined, style));
}
