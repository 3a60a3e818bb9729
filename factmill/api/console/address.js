// The address: `#/PAGE?PARAMETERS`. It holds all that is needed to show the same view again.

/** These say where the reader is within a page: the open source, how much of a list is loaded, and the item on top. */
const PLACE = ["open", "shown", "at"];

export function href(page, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return `#/${page}${query.size ? "?" : ""}${query}`;
}

export function address() {
  const [, page, query] = location.hash.match(/^#\/(\w+)\??(.*)$/) ?? [];
  return { page: page ?? "ask", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

/** The address without the reader's place in the page. While this stays the same, the page is not drawn again. */
export function view() {
  const { page, parameters } = address();
  for (const name of PLACE) delete parameters[name];
  return { page, parameters };
}

/** Show a page afresh, even if it is the one that is shown. */
export function go(page, parameters) {
  const target = href(page, parameters);
  if (location.hash !== target) history.pushState(null, "", target);
  dispatchEvent(new Event("go"));
}

/** The current address with some parameters changed. */
export function amended(changes) {
  const { page, parameters } = address();
  return href(page, { ...parameters, ...changes });
}

/** Change some parameters, with no new entry in the history. */
export function amend(changes, state = history.state) {
  history.replaceState(state, "", amended(changes));
}

/** A parameter that counts something. Whatever else an address may hold there reads as 0. */
export function wholeNumber(text) {
  return /^\d{1,9}$/.test(text ?? "") ? Number(text) : 0;
}
