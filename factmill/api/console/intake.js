// The ways to put artifacts into an empty scope: a command, and a place to drop files.

import { lacking, may } from "./access.js";
import { href } from "./address.js";
import { session, upload } from "./api.js";
import { counted, el, fill, toast } from "./dom.js";
import { empty, failure } from "./parts.js";

const RECORDS = /\.(json|jsonl|ndjson)$/i;
const DOCUMENTS = /\.(md|markdown|txt|rst)$/i;

function ingestCommand() {
  const store = session.command ?? "factmill --data SERVER_FOLDER";
  // The scope may come from a link, and the reader will paste this into a shell.
  const scope = /^[\w.-]+$/.test(session.scope) ? session.scope : "SCOPE";
  return el("code", `${store} --scope ${scope} ingest PATH`);
}

export function emptyScope() {
  return [
    empty("Nothing in this scope yet",
      "On the server's machine, and with its settings, run ", ingestCommand(),
      " on a git repository, a folder of documents or a tracker's export.",
    ),
    may("write") ? dropZone() : lacking("write", "Adding a file here"),
  ];
}

export function dropZone() {
  const reports = el("div.report", { role: "status" });
  const input = el("input", { type: "file", multiple: true, "aria-label": "Files to add", onchange: () => addAll([...input.files]) });

  async function addAll(files) {
    fill(reports, el("p.quiet", `Adding ${counted(files.length, "file")}…`));
    const outcomes = [];
    for (const file of files) outcomes.push(await add(file).catch(failure));
    fill(reports, outcomes);
    input.value = "";
    // The page may have been drawn again meanwhile, to show what has arrived.
    toast(outcomes.map((outcome) => outcome.textContent).join(" "));
  }

  function ondragover(event) {
    event.preventDefault();
    zone.classList.add("over");
  }

  function ondrop(event) {
    event.preventDefault();
    zone.classList.remove("over");
    addAll([...event.dataTransfer.files]);
  }

  const zone = el("div.empty.drop", { ondragover, ondrop, ondragleave: () => zone.classList.remove("over") },
    el("h2", "Drop files here"),
    el("p.quiet", "Artifacts as JSON or JSON Lines, or documents as Markdown or text."),
    input,
    reports,
  );
  return zone;
}

async function add(file) {
  const isRecords = RECORDS.test(file.name);
  if (!isRecords && !DOCUMENTS.test(file.name)) return leftForTheCommand(file, "for this kind of file");
  const text = await utf8Of(file);
  if (text === null) return leftForTheCommand(file, "for a file that is not in UTF-8");
  const report = await upload(isRecords ? text : asDocument(file, text));
  const added = `${file.name}: ${counted(report.accepted, "record")} added.`;
  if (report.rejected === 0) return el("p.notice.good", added);
  const refused = el("a", { href: href("letters") }, counted(report.rejected, "dead letter"));
  return el("p.notice.warn", `${added} It left `, refused, `, the first because: ${report.problems[0].detail}`);
}

function leftForTheCommand(file, why) {
  return el("p.notice.warn", `${file.name} was not added: ${why}, run `, ingestCommand(), ".");
}

/** The file's text, or null if it is in another encoding, which `file.text()` would garble in silence. */
async function utf8Of(file) {
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return null;
  }
}

function asDocument(file, text) {
  const artifact = {
    id: file.name,
    source: "docs",
    type: "document",
    content: text,
    timestamp: new Date(file.lastModified).toISOString(),
  };
  return JSON.stringify(artifact);
}
