// The frame: pages by the address's fragment, the token, the scope, the theme and the keys.

import { askForToken, closedScope, lacking, may, rightsInWords, withoutToken } from "./access.js";
import { address, amend, go, href, view } from "./address.js";
import { get, session } from "./api.js";
import { ask } from "./ask.js";
import { conflicts } from "./conflicts.js";
import { byId, el, fill } from "./dom.js";
import { explore } from "./explore.js";
import { dropZone } from "./intake.js";
import { letters } from "./letters.js";
import { failure, heading, icon } from "./parts.js";
import { pipeline } from "./pipeline.js";
import { notePlace, returnToPlace } from "./place.js";
import { search } from "./search.js";
import { closeSource, showSource } from "./source.js";
import { watches } from "./watches.js";

// A page gets the fragment's parameters, and a signal that is aborted when the reader leaves it.
const PAGES = new Map([
  ["ask", ["Ask", ask]],
  ["search", ["Search", search]],
  ["explore", ["Explore", explore]],
  ["conflicts", ["Conflicts", conflicts]],
  ["watches", ["Watches", watches]],
  ["letters", ["Dead letters", letters]],
  ["pipeline", ["Pipeline", pipeline]],
]);

let visit = new AbortController();
/** The token's own scope, which an address need not name. Null until the server has accepted the token. */
let homeScope = null;
/** The view that is drawn. */
let drawn = null;

const viewKey = () => JSON.stringify(view());

function leavePage() {
  visit.abort();
  visit = new AbortController();
}

function chooseScope() {
  session.scope = address().parameters.scope ?? history.state?.scope ?? sessionStorage.getItem("scope") ?? homeScope;
  sessionStorage.setItem("scope", session.scope);
  byId("scope").value = session.scope;
  amend({ scope: session.scope === homeScope ? null : session.scope }, { ...history.state, scope: session.scope });
}

function content(title, page) {
  if (session.scopes && !session.scopes.includes(session.scope)) return [heading(title), closedScope()];
  if (!may("read")) return [heading(title), lacking("read", "Seeing what is stored"), may("write") && dropZone()];
  return page(address().parameters, visit.signal);
}

function show() {
  if (homeScope === null) return start();
  leavePage();
  chooseScope();
  drawn = viewKey();
  const { page: asked, parameters } = address();
  const name = PAGES.has(asked) ? asked : "ask";
  const [title, page] = PAGES.get(name);
  document.title = [parameters.q ?? parameters.name, title, "factmill"].filter(Boolean).join(" · ");
  for (const link of byId("pages").children) link.ariaCurrent = link.hash === href(name) ? "page" : null;

  const wasTyping = document.activeElement.closest(".query");
  const main = fill(byId("page"), content(title, page));
  const box = main.querySelector(".query input");
  const wantsTyping = box && (wasTyping || !box.value);
  (wantsTyping ? box : main).focus({ preventScroll: true });
  box?.setSelectionRange(box.value.length, box.value.length);
  returnToPlace();
  showSource({ afresh: true });
}

/** Opening or closing a source changes the address too, and then the page stays as it is. */
function onAddressChange({ oldURL }) {
  const before = new URLSearchParams(new URL(oldURL).hash.replace(/^[^?]*/, ""));
  const isOnlyTheSource = viewKey() === drawn && before.get("open") !== (address().parameters.open ?? null);
  if (!isOnlyTheSource) return show();
  amend({ shown: before.get("shown") });
  notePlace();
  showSource();
}

async function start() {
  leavePage();
  homeScope = null;
  const hasToken = sessionStorage.getItem("token") !== null;
  byId("sign-out").hidden = !hasToken;
  byId("rights").hidden = true;
  let access;
  try {
    access = await get("access");
  } catch (error) {
    fill(byId("page"), error.status === 401 ? withoutToken() : failure(error));
    return;
  }
  Object.assign(session, { scopes: access.scopes, rights: access.rights, command: access.command });
  homeScope = access.scope;
  fill(byId("scopes"), (access.scopes ?? [homeScope]).map((value) => el("option", { value })));
  fill(byId("rights"), rightsInWords()).hidden = !hasToken;
  byId("sign-in").close();
  show();
}

function onSubmit(id, handle) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

function setTheme(theme) {
  document.documentElement.dataset.theme = byId("theme").value = theme;
  localStorage.setItem("theme", theme);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || byId("sign-in").open) return;
  if (event.key === "Escape") return closeSource();
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  const box = document.querySelector(".query input");
  box?.focus();
  box?.select();
  if (!box) go("ask");
}

session.onUnauthorized = askForToken;
onSubmit("token-form", () => {
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
  start();
});
onSubmit("scope-form", () => byId("scope").blur());
byId("scope").addEventListener("change", ({ target }) => {
  const { page, parameters } = view();
  go(page, { ...parameters, offset: null, scope: target.value.trim() || homeScope });
});
byId("sign-out").addEventListener("click", () => {
  sessionStorage.clear();
  history.replaceState(null, "");
  location.reload();
});
byId("theme").addEventListener("change", ({ target }) => setTheme(target.value));
byId("skip").addEventListener("click", () => byId("page").focus());
addEventListener("keydown", onKey);
addEventListener("hashchange", onAddressChange);
addEventListener("go", show);

fill(byId("pages"), [...PAGES].map(([name, [title]]) => el("a", { href: href(name) }, icon(name), title)));
setTheme(localStorage.getItem("theme") ?? "");
start();
