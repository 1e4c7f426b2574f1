// The plan's edits, file by file.

import { el } from "./dom.js";
import { badge, card, count, muted, paged } from "./parts.js";

const OPEN_AT_FIRST = 5;
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const TAGS = { "+": "ins", "-": "del" };

function lines(diff) {
  const all = diff.replace(/\n$/, "").split("\n");
  let before, after;
  return all.slice(Math.max(all.findIndex((text) => HUNK.test(text)), 0)).map((text) => {
    const hunk = HUNK.exec(text);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    const numbers = [" -".includes(text[0]) && before++, " +".includes(text[0]) && after++];
    return el(TAGS[text[0]] ?? "span", { class: hunk ? "hunk" : null },
      numbers.map((number) => el("i", { "aria-hidden": "true" }, number && String(number))), text.replace(/\r$/, ""));
  });
}

export function fileView(file, open) {
  const body = el("pre", { class: "diff", tabindex: 0, role: "group", "aria-label": `Edits to ${file.path}` });
  const drawOnce = () => body.firstChild || body.append(el("code", {}, lines(file.diff)));
  return el("details", { open, toggle: drawOnce },
    el("summary", {}, el("strong", {}, file.path), " ", file.assurance && badge(file.assurance), " ", el("small", { class: "muted" }, file.repository)),
    file.method && muted(file.method), body);
}

export const diffCard = (files) =>
  files.length > 0 && card("Edits", el("span", { class: "muted" }, count(files.length, "file")),
    paged(files, (file) => fileView(file, files.indexOf(file) < OPEN_AT_FIRST)));
