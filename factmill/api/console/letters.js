import { get, post, session } from "./api.js";
import { byId, counted, el, go, href, spaced, toast } from "./dom.js";
import { action, empty, heading, loaded, pager, pill } from "./parts.js";

const PAGE = 25;

export function letters(parameters, signal) {
  const [reason, offset] = [parameters.reason, Number(parameters.offset) || 0];
  const mayReplay = session.rights.includes("admin");

  const replay = (chosen, count, discard) => async () => {
    if (discard && !confirm(`Discard ${counted(count, "dead letter")}? This cannot be undone.`)) return;
    const { accepted, rejected, problems } = await post("dead-letters/replay", { ...chosen, discard });
    const refused = rejected ? ` ${rejected} refused again: ${problems[0].detail}` : "";
    toast(`${counted(accepted, "letter")} ${discard ? "discarded" : "sent in again"}.${refused}`);
    if (accepted && !signal.aborted) {
      byId("page").focus();
      go("letters", { reason });
    }
  };
  const buttons = (chosen, count, suffix = "") =>
    mayReplay && el("span.row.push", action(`Replay${suffix}`, replay(chosen, count, false)), action(`Discard${suffix}`, replay(chosen, count, true)));

  const card = (letter) => el("li.card.letter",
    el("div.row", pill(spaced(letter.reason), "bad"), el("span.id.quiet", originOf(letter.origin)), buttons({ ids: [letter.id] }, 1)),
    el("p", letter.detail),
    letter.payload && el("pre", { tabindex: 0 }, letter.payload, letter.cut && "…"),
    letter.withheld && el("p.quiet.small", mayReplay ? "The payload may hold restricted text, and is left out. Send the original again." : "Reading the payload needs the admin right."),
    letter.scope_known === false && el("p.quiet.small", "This may belong to another scope, so only a token for all scopes sees it."),
    letter.encoding === "base64" && el("p.quiet.small", "The payload is not text, and is shown in base64."),
  );
  const chip = (name, text) => el(name === reason ? "a.chip.chosen" : "a.chip", { href: href("letters", { reason: name }) }, text);

  return [
    heading("Dead letters", "Input that was refused, kept with the reason. Replay it once the setting or rule that refused it has changed."),
    loaded(async () => {
      const { dead_letters: page, total, reasons } = await get("dead-letters", { reason, offset, limit: PAGE }, signal);
      if (!Object.keys(reasons).length) return empty("No dead letters", "Nothing that was refused in this scope is waiting.");
      return [
        el("p.row.facets",
          chip(undefined, "All"),
          Object.entries(reasons).map(([name, count]) => chip(name, `${spaced(name)} · ${count}`)),
          total > 1 && buttons({ reason }, total, ` all ${total}`),
        ),
        el("ol.stack", page.map(card)),
        pager("letters", { reason }, offset, PAGE, total),
      ];
    }),
  ];
}

const originOf = ({ file, line, topic, partition, offset }) => (topic ? `${topic}/${partition}@${offset}` : line ? `${file}, line ${line}` : file);
