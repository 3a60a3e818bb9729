// What the token may do, in words, and the way to another token.

import { href, view } from "./address.js";
import { session } from "./api.js";
import { byId, el, fill, inWords } from "./dom.js";

export const may = (right) => session.rights.includes(right);

export function askForToken(problem = "") {
  fill(byId("token-problem"), problem);
  if (!byId("sign-in").open) byId("sign-in").showModal();
}

export function anotherToken(text = "Use another token") {
  return el("button", { type: "button", onclick: () => askForToken() }, text);
}

export function rightsInWords() {
  const rights = may("admin") ? "do everything" : inWords(session.rights) || "do nothing";
  if (session.scopes === null) return `This token may ${rights} in every scope.`;
  const noun = session.scopes.length === 1 ? "scope" : "scopes";
  return `This token may ${rights} in the ${noun} ${inWords(session.scopes)}.`;
}

/** Stands where a control would be. `what` is such as "Watching a question". Null if the token has the right. */
export function lacking(right, what) {
  if (may(right)) return null;
  const reason = `${what} needs the ${right} right. ${rightsInWords()}`;
  return el("p.notice.neutral.row.spread.small", el("span", reason), anotherToken());
}

export function withoutToken() {
  return el("div.empty", el("h2", "This server needs a token"), el("p", anotherToken("Enter a token")));
}

export function closedScope() {
  const { page, parameters } = view();
  const open = session.scopes.map((scope) => el("a.button", { href: href(page, { ...parameters, scope }) }, `Go to ${scope}`));
  return el("div.empty",
    el("h2", `This token does not open the scope ${session.scope}`),
    el("p.quiet", rightsInWords()),
    el("p.row.pager", open, anotherToken()),
  );
}
