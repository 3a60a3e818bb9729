// The Markdown that answers are written in, as nodes. It has no links, images or HTML, so none are made.

import { el } from "./dom.js";

const INLINE = /\\([^\w\s]|_)|`([^`\n]+)`|\*\*((?:\\.|[^\\])+?)\*\*|(?<![\p{L}\d_])[_*]((?:\\.|[^\\])+?)[_*](?![\p{L}\d])| ?\[(\d+(?:, ?\d+)*)\]|&(lt|amp);/gu;
const ITEM = /^\s*(?:[-*+]|\d+[.)]) /;
const FENCE = /^(`{3,}|~{3,})/;

/** `marker(n)` makes what stands for `[n]`. */
export function render(text, marker) {
  const lines = text.split("\n");
  const takeWhile = (holds) => lines.splice(0, [...lines, null].findIndex((line) => line === null || !holds(line)));
  const blocks = [];
  while (lines.length) {
    const fence = lines[0].match(FENCE)?.[0];
    if (!lines[0].trim()) {
      lines.shift();
    } else if (fence) {
      lines.shift();
      blocks.push(el("pre", takeWhile((line) => !line.startsWith(fence)).join("\n")));
      lines.shift();
    } else if (/^#{1,6} /.test(lines[0])) {
      blocks.push(el("h3", inline(lines.shift().replace(/^#+ /, ""), marker)));
    } else if (ITEM.test(lines[0])) {
      const list = /^\s*\d/.test(lines[0]) ? "ol" : "ul";
      blocks.push(el(list, takeWhile((line) => ITEM.test(line)).map((line) => el("li", inline(line.replace(ITEM, ""), marker)))));
    } else if (lines[0].startsWith("|")) {
      blocks.push(table(takeWhile((line) => line.startsWith("|")), marker));
    } else {
      blocks.push(el("p", { dir: "auto" }, inline(takeWhile((line) => line.trim()).join(" "), marker)));
    }
  }
  return blocks;
}

function table(lines, marker) {
  const rows = lines.filter((line) => !/^[|:\s-]+$/.test(line)).map((line) => line.split(/(?<!\\)\|/).slice(1, -1));
  return el("table", rows.map((cells, row) => el("tr", cells.map((cell) => el(row ? "td" : "th", inline(cell.trim(), marker))))));
}

function inline(text, marker) {
  const parts = [];
  let from = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, escaped, code, strong, emphasis, numbers, entity] = match;
    parts.push(
      text.slice(from, match.index),
      escaped,
      code && el("code", code),
      strong && el("strong", inline(strong, marker)),
      emphasis && el("em", inline(emphasis, marker)),
      numbers?.split(",").map((n) => marker(Number(n))),
      entity && { lt: "<", amp: "&" }[entity],
    );
    from = match.index + whole.length;
  }
  return [...parts, text.slice(from)];
}
