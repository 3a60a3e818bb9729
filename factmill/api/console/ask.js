// A question and its answer. With no question, what the scope holds.

import { lacking, may } from "./access.js";
import { go, href, wholeNumber } from "./address.js";
import { answerText, citationCards, provenance, verdict } from "./answer.js";
import { get, pause, post } from "./api.js";
import { charts } from "./chart.js";
import { counted, cut, el, number } from "./dom.js";
import { asked, chosenChips, filtersIn, reworded } from "./filters.js";
import { hitCard } from "./hits.js";
import { dropZone, emptyScope } from "./intake.js";
import { action, heading, loaded, queryBox, section } from "./parts.js";
import { howItWasRead } from "./reading.js";
import { newest } from "./search.js";
import { markSource } from "./source.js";
import { addWatch } from "./watches.js";

const MAX_QUESTION = 100_000;
const MAX_SEARCH = 2000;
const MAX_LISTED = 1000;
const MAX_TOKENS = 32_000;
const EMPTY_SECONDS = 2;

export function ask(parameters, signal) {
  const { q } = parameters;
  const onSubmit = (question) => go("ask", reworded(parameters, question));
  const placeholder = "Ask about your issues, commits, metrics and docs";
  return [
    heading("Ask", !q && "Every sentence of an answer is checked against the source that it cites."),
    queryBox({ label: "Question", value: q, placeholder, action: "Ask", maxlength: MAX_QUESTION, onSubmit }),
    loaded(async () => (q ? answered(q, filtersIn(parameters), wholeNumber(parameters.limit), signal) : welcome(signal))),
  ];
}

async function answered(query, filters, limit, signal) {
  const longer = limit ? { limit, max_tokens: MAX_TOKENS } : {};
  const answer = await post("ask", { query, filters, ...longer }, signal);
  markSource(answer.citations);
  const chips = chosenChips("ask", query, filters);
  const watch = async () => {
    await addWatch(query, filters);
    go("watches");
  };
  return [
    chips.length > 0 && el("p.row.facets", chips),
    el("article.card.answer", { "aria-label": "Answer" },
      el("div.row", verdict(answer), el("span.push", provenance(answer))),
      answerText(answer),
      charts(answer.metadata),
      howItWasRead(answer.metadata.reading),
      el("div.row",
        may("write") && action("Watch this question", watch),
        restOfList(answer, query, filters, limit),
        query.length <= MAX_SEARCH && el("a.button", { href: href("search", asked(query, filters)) }, "Search for these words"),
      ),
      lacking("write", "Watching a question"),
    ),
    answer.citations.length > 0 && section("Sources", citationCards(answer)),
  ];
}

/** An answer cites only the first of a long list. */
function restOfList({ metadata, citations }, query, filters, limit) {
  const isList = ["list", "count"].includes(metadata.reading?.kind) && !metadata.reading.limit;
  if (!isList || !(metadata.total > citations.length)) return null;
  const most = Math.min(metadata.total, MAX_LISTED);
  if (limit >= most) {
    const shown = `${number(citations.length)} of ${number(metadata.total)}`;
    return el("span.quiet.small", `One answer holds ${shown}. Narrow the question for the rest.`);
  }
  const text = most === metadata.total ? `List all ${number(most)}` : `List more of the ${number(metadata.total)}`;
  return el("a.button", { href: href("ask", { ...asked(query, filters), limit: most }) }, text);
}

async function welcome(signal) {
  const [latest, { conflicts }] = await Promise.all([newest(30, signal), get("conflicts", { limit: 3 }, signal)]);
  if (latest.total === 0) {
    showAgainOnceFilled(signal);
    return emptyScope();
  }
  const questions = suggestions(latest.results, conflicts);
  const shown = latest.results.slice(0, 6);
  const hasMore = shown.length < latest.total;
  const facts = counted(latest.total, "fact");
  return [
    el("p.row.suggestions", questions.map((q) => el("a.chip", { href: href("ask", { q }) }, cut(q, 70)))),
    section(hasMore ? `Newest of ${facts}` : facts, el("ol.stack", shown.map((hit) => hitCard(hit)))),
    hasMore && el("p.pager", el("a.button", { href: href("search") }, "See them all")),
    may("write") && el("section", el("details", el("summary", "Add files"), dropZone())),
  ];
}

/** The page stays as it is while the reader is typing a question. */
async function showAgainOnceFilled(signal) {
  while (!signal.aborted) {
    await pause(EMPTY_SECONDS);
    const latest = await newest(1, signal).catch((error) => error);
    if (latest.status === 401 || latest.status === 403) return;
    if (latest.total > 0 && !signal.aborted && !document.querySelector(".query input").value) return go("ask");
  }
}

function suggestions(hits, conflicts) {
  const keysOfIssues = (artifacts) => artifacts.filter((each) => each.artifact_type === "issue").map((each) => each.artifact_id);
  const disputed = conflicts.filter(({ label }) => label === "status").flatMap(({ preferred, other }) => [preferred, other]);
  const fixed = hits.filter((hit) => /^fixed$/i.test(hit.metadata.resolution)).map((hit) => hit.provenance);
  const questions = keysOfIssues(fixed).slice(0, 2).map((key) => `What fixed ${key}?`);
  const [key] = keysOfIssues([...disputed, ...hits.map((hit) => hit.provenance)]);
  if (key) questions.push(`What is the status of ${key}?`, "Which issues are open?", "How many issues are there by status?");
  return [...new Set(questions)];
}
