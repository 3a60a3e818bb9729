// The frame: pages by the address's fragment, the token, the scope, the theme and the keys.

import { get, session } from "./api.js";
import { ask } from "./ask.js";
import { conflicts } from "./conflicts.js";
import { byId, el, fill, href } from "./dom.js";
import { explore } from "./explore.js";
import { letters } from "./letters.js";
import { failure, icon } from "./parts.js";
import { pipeline } from "./pipeline.js";
import { search } from "./search.js";
import { closeSource } from "./source.js";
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

function show() {
  const [, asked, query] = location.hash.match(/^#\/(\w+)\??(.*)$/) ?? [];
  const name = PAGES.has(asked) ? asked : "ask";
  const [title, page] = PAGES.get(name);
  const parameters = Object.fromEntries(new URLSearchParams(query));
  const wasTyping = document.activeElement.closest(".query");
  visit.abort();
  visit = new AbortController();
  closeSource();
  document.title = [parameters.q ?? parameters.name, title, "factmill"].filter(Boolean).join(" · ");
  for (const link of byId("pages").children) link.ariaCurrent = link.hash === href(name) ? "page" : null;
  const main = fill(byId("page"), page(parameters, visit.signal));
  const box = main.querySelector(".query input");
  (box && (wasTyping || !box.value) ? box : main).focus({ preventScroll: true });
  box?.setSelectionRange(box.value.length, box.value.length);
  scrollTo(0, 0);
}

async function start() {
  try {
    const { scope, scopes, rights } = await get("access");
    const kept = sessionStorage.getItem("scope");
    session.rights = rights;
    session.scope = byId("scope").value = kept && (!scopes || scopes.includes(kept)) ? kept : scope;
    fill(byId("scopes"), (scopes ?? [scope]).map((value) => el("option", { value })));
    byId("sign-out").hidden = !sessionStorage.getItem("token");
    byId("sign-in").close();
    show();
  } catch (error) {
    if (error.status !== 401) fill(byId("page"), failure(error));
  }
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
  if (!box) location.hash = href("ask");
}

session.onUnauthorized = (detail) => {
  fill(byId("token-problem"), detail);
  if (!byId("sign-in").open) byId("sign-in").showModal();
};
onSubmit("token-form", () => {
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
  start();
});
onSubmit("scope-form", () => byId("scope").blur());
byId("scope").addEventListener("change", ({ target }) => {
  sessionStorage.setItem("scope", target.value.trim());
  start();
});
byId("sign-out").addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
byId("theme").addEventListener("change", ({ target }) => setTheme(target.value));
byId("skip").addEventListener("click", () => byId("page").focus());
addEventListener("keydown", onKey);
addEventListener("hashchange", () => (session.scope ? show() : start()));

fill(byId("pages"), [...PAGES].map(([name, [title]]) => el("a", { href: href(name) }, icon(name), title)));
setTheme(localStorage.getItem("theme") ?? "");
start();
