// Standing questions. The server sends an event when an answer changes, and the card changes in place.

import { answerText, verdict } from "./answer.js";
import { get, listen, pause, post, remove, session } from "./api.js";
import { byId, el, fill, href, time, toast } from "./dom.js";
import { action, empty, failure, heading, pill, queryBox, refLink, waiting } from "./parts.js";

const RETRY_SECONDS = 2;

export const addWatch = (query) => post("watches", { query });

export function watches(_, signal) {
  const mayWrite = session.rights.includes("write");
  const [state, list] = [el("p.row.facets", { role: "status" }), el("ol.stack", { "aria-label": "Watches", "aria-live": "polite" })];
  const none = empty("No watches yet", "Watch a question, and its answer changes here as soon as its sources do.");
  const cards = new Map();
  none.hidden = true;

  function cardOf({ id, query }) {
    if (!cards.has(id)) {
      const drop = async () => {
        await remove(`watches/${encodeURIComponent(id)}`);
        forget(id);
        byId("page").focus();
      };
      const title = el("h2", { dir: "auto" }, el("a.plain", { href: href("ask", { q: query }) }, query));
      const body = el("div.stack", waiting());
      const item = el("li.card.answer.watch", el("div.row.spread", title, mayWrite && action("Stop watching", drop)), body);
      cards.set(id, { item, body, events: 0 });
      list.append(item);
      none.hidden = true;
    }
    return cards.get(id);
  }

  function forget(id) {
    cards.get(id)?.item.remove();
    cards.delete(id);
    none.hidden = cards.size > 0;
  }

  // Events are not sent again, so each new connection reads every answer. One at a time, to spare the server.
  async function refresh() {
    const current = await get("watches", {}, signal);
    for (const id of cards.keys()) if (!current.some((watch) => watch.id === id)) forget(id);
    none.hidden = current.length > 0;
    for (const [watch, card] of current.map((watch) => [watch, cardOf(watch)])) {
      const events = card.events;
      const content = await post("ask", { ...watch.options, query: watch.query, format: "markdown" }, signal).then((answer) => describe(answer, watch), failure);
      if (card.events === events) fill(card.body, content);
    }
  }

  function onEvent(type, update) {
    if (type === "ready") {
      fill(state, pill("Live", "good"));
      refresh().catch((error) => signal.aborted || fill(state, failure(error)));
    } else if (type === "watch") {
      const card = cardOf(update);
      card.events += 1;
      fill(card.body, describe(update, update));
      card.item.classList.add("changed");
      card.item.addEventListener("animationend", () => card.item.classList.remove("changed"), { once: true });
    }
  }

  const onSubmit = (query, input) => query && addWatch(query).then(() => ((input.value = ""), refresh())).catch((error) => toast(error.message));
  stayConnected(signal, onEvent, (why) => fill(state, pill("Reconnecting", "warn"), el("span.quiet.small", why)));
  return [
    heading("Watches", "Questions that are answered again whenever their sources change."),
    mayWrite && queryBox({ label: "Question to watch", placeholder: "A question to keep an eye on", action: "Watch", onSubmit }),
    state,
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

function describe(answer, { revision, updated }) {
  const refs = (label, cited) => revision > 1 && cited?.length > 0 && el("p.row.small", el("span.quiet", label), cited.map(({ ref }) => refLink(ref)));
  return [
    el("div.row", verdict(answer), updated && el("span.push.quiet.small", `Revision ${revision} · `, time(updated, true))),
    answerText(answer),
    refs("Now cites", answer.added),
    refs("No longer cites", answer.removed),
  ];
}
