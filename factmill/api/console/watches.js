// Standing questions. The server sends an event when an answer changes, and the card changes in place.
// No event tells of a watch that was removed, so the list itself is read every few seconds.

import { lacking, may } from "./access.js";
import { href } from "./address.js";
import { answerText, verdict } from "./answer.js";
import { get, listen, pause, post, remove } from "./api.js";
import { charts } from "./chart.js";
import { byId, el, fill, spaced, time, toast, written } from "./dom.js";
import { asked } from "./filters.js";
import { action, empty, failure, heading, pill, poll, queryBox, refLink, settle, waiting } from "./parts.js";

const RETRY_SECONDS = 2;

export function addWatch(query, filters = {}) {
  return post("watches", Object.keys(filters).length > 0 ? { query, filters } : { query });
}

export function watches(_, signal) {
  const state = el("p.row.facets", { role: "status" });
  const trouble = el("div");
  const list = el("ol.stack", { "aria-label": "Watches", "aria-live": "polite" });
  const none = empty("No watches yet", "Watch a question, and its answer changes here as soon as its sources do.");
  none.hidden = true;
  /** By a watch's id: its card, and the definition and revision that the card shows. */
  const cards = new Map();
  let lastRefresh = Promise.resolve();

  /** One refresh runs at a time, so that an old list cannot bring back a watch that has been removed. */
  function refresh() {
    lastRefresh = lastRefresh.then(readWatches, readWatches);
    return lastRefresh;
  }

  async function readWatches() {
    const current = await get("watches", {}, signal);
    const ids = new Set(current.map(({ id }) => id));
    for (const [id, card] of cards) {
      if (ids.has(id)) continue;
      card.item.remove();
      cards.delete(id);
    }
    for (const watch of current) {
      if (!cards.has(watch.id)) addCard(watch);
    }
    none.hidden = current.length > 0;
    // The answers are read one at a time, to spare the server.
    for (const watch of current) await bringUpToDate(cards.get(watch.id), watch);
  }

  function addCard(watch) {
    const card = { head: el("div.stack"), body: el("div.stack", waiting()), definition: null, revision: null };
    card.item = el("li.card.answer.watch", card.head, card.body);
    cards.set(watch.id, card);
    list.append(card.item);
  }

  /** An event that was missed shows as a revision that the card does not have. */
  async function bringUpToDate(card, watch) {
    const definition = JSON.stringify([watch.query, watch.options, watch.error]);
    if (definition !== card.definition) {
      Object.assign(card, { definition, revision: null });
      fill(card.head, headOf(watch, () => stop(watch)));
    }
    const before = card.revision;
    if (before !== null && before >= watch.revision) return;
    const question = { ...watch.options, query: watch.query, format: "markdown" };
    let content;
    let revision = watch.revision;
    try {
      content = describe(await post("ask", question, signal), watch);
    } catch (error) {
      content = failure(error);
      revision = null;
    }
    const hasHadEvent = card.revision !== before;
    if (hasHadEvent) return;
    card.revision = revision;
    settle(card.body, content);
  }

  async function stop({ id }) {
    await remove(`watches/${encodeURIComponent(id)}`);
    await refresh();
    byId("page").focus();
  }

  function onEvent(type, update) {
    if (type === "ready") fill(state, pill("Live", "good"));
    const card = type === "watch" && cards.get(update.id);
    if (!card) return;
    card.revision = update.revision;
    settle(card.body, describe(update, update));
    card.item.classList.add("changed");
    card.item.addEventListener("animationend", () => card.item.classList.remove("changed"), { once: true });
  }

  async function onSubmit(query, input) {
    if (!query) return;
    try {
      await addWatch(query);
      input.value = "";
      await refresh();
    } catch (error) {
      toast(error.message);
    }
  }

  poll(signal, trouble, refresh);
  stayConnected(signal, onEvent, (why) => fill(state, pill("Reconnecting", "warn"), el("span.quiet.small", why)));
  return [
    heading("Watches", "Questions that are answered again whenever their sources change."),
    may("write") && queryBox({ label: "Question to watch", placeholder: "A question to keep answered", action: "Watch", onSubmit }),
    lacking("write", "Adding or stopping a watch"),
    state,
    trouble,
    list,
    none,
  ];
}

async function stayConnected(signal, onEvent, onLost) {
  for (; !signal.aborted; await pause(RETRY_SECONDS)) {
    const error = await listen("events", signal, onEvent).catch((error) => error);
    onLost(error?.status === undefined ? "" : error.message);
    if (error?.status === 401 || error?.status === 403) return;
  }
}

function headOf({ query, options, error }, stop) {
  const { filters = {}, ...others } = options;
  const title = el("h2", { dir: "auto" }, el("a.plain", { href: href("ask", asked(query, filters)) }, query));
  const pills = [...Object.entries(filters), ...Object.entries(others)].map(([name, value]) => pill(`${spaced(name)}: ${written(value)}`));
  return [
    el("div.row.spread", title, may("write") && action("Stop watching", stop)),
    pills.length > 0 && el("p.row", pills),
    error && el("p.notice.bad.sentence", error),
  ];
}

function describe(answer, { revision, updated }) {
  const refs = (label, cited = []) => {
    if (revision <= 1 || cited.length === 0) return null;
    return el("p.row.small", el("span.quiet", label), cited.map(({ ref }) => refLink(ref)));
  };
  return [
    el("div.row", verdict(answer), updated && el("span.push.quiet.small", `Revision ${revision} · `, time(updated, true))),
    answerText(answer),
    charts(answer.metadata),
    refs("Now cites", answer.added),
    refs("No longer cites", answer.removed),
  ];
}
