// Input that was refused. A discard names its letters by id, so one that arrives later is never among them.

import { lacking, may } from "./access.js";
import { go, href, wholeNumber } from "./address.js";
import { get, post } from "./api.js";
import { byId, counted, el, fill, inWords, number, spaced, toast } from "./dom.js";
import { action, empty, heading, loaded, pager, pill } from "./parts.js";

const PAGE = 25;

export function letters(parameters, signal) {
  const { reason } = parameters;
  const offset = wholeNumber(parameters.offset);

  function finish(message) {
    toast(message);
    if (signal.aborted) return;
    byId("page").focus();
    go("letters", { reason, offset });
  }

  return [
    heading("Dead letters", "Input that was refused, kept with the reason. Replay it once the setting or rule that refused it has changed."),
    loaded(async () => describe(await get("dead-letters", { reason, offset, limit: PAGE }, signal), reason, offset, finish)),
  ];
}

function describe(found, reason, offset, finish) {
  const reasons = Object.entries(found.reasons);
  if (reasons.length === 0) return empty("No dead letters", "Nothing that was refused in this scope is waiting.");
  const all = reasons.reduce((sum, [, count]) => sum + count, 0);
  const chip = (name, text, count) => {
    const look = name === reason ? "a.chip.chosen" : "a.chip";
    return el(look, { href: href("letters", { reason: name }) }, text, el("span.count", number(count)));
  };
  return [
    lacking("admin", "Replaying or discarding a letter"),
    el("p.row.facets",
      chip(undefined, "All", all),
      reasons.map(([name, count]) => chip(name, spaced(name), count)),
      may("admin") && found.total > 1 && buttonsForAll(found, reason, finish),
    ),
    found.total === 0 && empty("No letter has this reason any more"),
    el("ol.stack", found.dead_letters.map((letter) => card(letter, found.unreplayable_ids.includes(letter.id), finish))),
    pager("letters", { reason }, offset, PAGE, found.total),
  ];
}

function buttonsForAll({ total, replayable, ids }, reason, finish) {
  const replayed = replayable === total ? `all ${number(total)}` : `${number(replayable)} of ${number(total)}`;
  const discarded = ids.length === total ? `all ${number(total)}` : `the first ${number(ids.length)} of ${number(total)}`;
  return el("span.row.push",
    replayable > 0 && action(`Replay ${replayed}`, () => replay({ reason }, finish)),
    action(`Discard ${discarded}`, () => discard(ids, finish)),
  );
}

async function replay(chosen, finish) {
  const { accepted, rejected, reasons, problems } = await post("dead-letters/replay", chosen);
  const sent = `${counted(accepted, "letter")} sent in again.`;
  if (rejected === 0) return finish(sent);
  const byReason = Object.entries(reasons).map(([name, count]) => `${number(count)} for ${spaced(name)}`);
  const why = rejected === 1 ? problems[0].detail : inWords(byReason);
  finish(`${sent} ${number(rejected)} still refused: ${why}.`);
}

async function discard(ids, finish) {
  if (!confirm(`Discard ${counted(ids.length, "dead letter")}? This cannot be undone.`)) return;
  const { accepted } = await post("dead-letters/replay", { ids, discard: true });
  finish(`${counted(accepted, "letter")} discarded.`);
}

function card(letter, needsOriginal, finish) {
  const ids = [letter.id];
  const buttons = el("span.row.push",
    !needsOriginal && action("Replay", () => replay({ ids }, finish)),
    action("Discard", () => discard(ids, finish)),
  );
  return el("li.card.letter",
    el("div.row", pill(spaced(letter.reason), "bad"), el("span.id.quiet", originOf(letter.origin)), may("admin") && buttons),
    el("p", letter.detail),
    letter.payload && payload(letter),
    notesOn(letter, needsOriginal).map((note) => el("p.quiet.small", note)),
  );
}

/** The list holds only the start of a long payload. */
function payload(letter) {
  const text = el("pre", { tabindex: 0 }, letter.payload, letter.cut && "…");
  const more = action("Show all that was kept", async () => {
    const whole = await get(`dead-letters/${encodeURIComponent(letter.id)}`);
    fill(text, whole.payload, whole.cut && "…").focus();
    more.remove();
  });
  return [text, letter.cut && el("p", more)];
}

function notesOn(letter, needsOriginal) {
  const notes = [];
  if (letter.withheld) {
    notes.push(may("admin") ? "The payload may hold restricted text, and is left out." : "Reading the payload needs the admin right.");
  }
  if (needsOriginal) notes.push("The input was not kept whole, so it cannot be replayed. Send the original again.");
  if (letter.scope_known === false) notes.push("This may belong to another scope, so only a token for all scopes sees it.");
  if (letter.encoding === "base64") notes.push("The payload is not text, and is shown in base64.");
  return notes;
}

function originOf({ file, line, topic, partition, offset }) {
  if (topic) return `${topic}/${partition}@${offset}`;
  return line ? `${file}, line ${line}` : file;
}
