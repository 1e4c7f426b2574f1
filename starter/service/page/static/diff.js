// A run's edits, file by file, with whatever people have added to its pull requests.

import { el, outsideLink } from "./dom.js";
import { badge, card, count, muted, notice, paged } from "./parts.js";

const OPEN_AT_FIRST = 5;
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const TAGS = { "+": "ins", "-": "del" };

function lines(diff) {
  const all = diff.replace(/\n$/, "").split("\n");
  const first = all.findIndex((text) => HUNK.test(text));
  let before, after;
  if (first < 0) return all.map((text) => el("span", {}, el("i"), el("i"), text)); // a binary file, or a new mode
  return all.slice(first).map((text) => {
    const hunk = HUNK.exec(text);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    const numbers = [" -".includes(text[0]) && before++, " +".includes(text[0]) && after++];
    return el(TAGS[text[0]] ?? "span", { class: hunk ? "hunk" : null },
      numbers.map((number) => el("i", { "aria-hidden": "true" }, number && String(number))),
      text.replace(/\r$/, ""));
  });
}

export function fileView(file, open) {
  const body = el("pre", { class: "diff", tabindex: 0, role: "group", "aria-label": `Edits to ${file.path}` });
  const drawOnce = () => body.firstChild || body.append(el("code", {}, lines(file.diff)));
  return el("details", { open, toggle: drawOnce },
    el("summary", {}, el("strong", {}, file.path), " ", mark(file), " ",
      el("small", { class: "muted" }, file.repository)),
    file.method && muted(file.method), file.diff ? body : muted("No diff can be shown for this file."));
}

function mark(file) {
  if (file.is_ours === false) return badge("unknown", "not proved");
  return file.is_generated ? badge("generated") : file.assurance && badge(file.assurance);
}

const branchView = ({ heading, url, commits, notes }) =>
  el("div", { class: "branch" },
    el("h3", {}, outsideLink(url, heading)),
    el("ul", { class: "commits", "aria-label": "Commits by people" }, commits.map(({ id, author, subject }) =>
      el("li", {}, el("code", {}, id.slice(0, 8)), " ", el("strong", {}, author), ": ", subject))),
    notes.map((note) => notice("warn", note)));

export function diffCard({ files, branches }) {
  const isOpen = (file) => !file.is_generated && files.indexOf(file) < OPEN_AT_FIRST;
  const total = el("span", { class: "muted" }, count(files.length, "file"));
  return files.length + branches.length > 0
    && card("Edits", total, branches.map(branchView), paged(files, (file) => fileView(file, isOpen(file))));
}
