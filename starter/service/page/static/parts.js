// The small pieces that every view is made of.

import { el } from "./dom.js";

const TONES = {
  good: ["completed", "passed", "met", "succeeded", "unaffected", "low", "proved", "counted", "merged", "intact",
    "migrated"],
  warn: ["completed_with_issues", "inconclusive", "missing", "voided", "void", "unknown", "medium", "needs a person",
    "exposed"],
  bad: ["blocked", "failed", "rejected", "breaks", "high", "critical", "refused", "broken", "stuck"],
  busy: ["observing", "planning", "publishing", "waiting", "reconciling", "recording", "checked", "open", "code found"],
};
const KINDS = { drift: "Schema drift", change: "Proposed change", finops: "Retirement", incident: "Incident" };
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const PAGE = 25;

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";

export const badge = (word, label = word.replaceAll("_", " ")) =>
  el("span", { class: `badge ${toneOf(word)}` }, label);

export const stateBadge = (run) => badge(run.trouble ? "stuck" : run.state);

export const riskBadge = (risk) => risk && badge(risk.level, `${risk.level} risk`);

export const kindName = (kind) => KINDS[kind] ?? kind;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const muted = (...children) => el("p", { class: "muted" }, children);

export const bullets = (lines) =>
  lines.length > 0 && el("ul", { class: "bullets" }, lines.map((line) => el("li", {}, line)));

export const notice = (tone, ...children) => el("p", { class: `notice ${tone}` }, children);

export const field = (label, control) =>
  el("div", { class: "field" }, el("label", { for: control.id }, label), control);

export const card = (title, aside, ...children) =>
  el("section", { class: "card", "aria-label": title }, el("header", {}, el("h2", {}, title), aside), children);

export const facts = (pairs) =>
  el("dl", { class: "facts" }, pairs.map(([label, value]) => value && [el("dt", {}, label), el("dd", {}, value)]));

export function when(moment) {
  const date = new Date(moment);
  const seconds = (date - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  const words = unit ? new Intl.RelativeTimeFormat("en").format(Math.round(seconds / size), unit) : "just now";
  return el("time", { datetime: moment, title: date.toLocaleString() }, words);
}

/** A list that draws a page of items at a time. */
export function paged(items, draw, size = PAGE) {
  const list = el("ul", { class: "rows" });
  const more = el("button", { type: "button", class: "more", click: () => extend()[0].focus() });
  function extend() {
    const start = list.children.length;
    const rows = items.slice(start, start + (start ? 4 * PAGE : size))
      .map((item) => el("li", { tabindex: -1 }, draw(item)));
    list.append(...rows);
    more.hidden = list.children.length >= items.length;
    more.textContent = `Show more (${items.length - list.children.length} left)`;
    return rows;
  }
  extend();
  return [list, more];
}

/** A place that is redrawn only when its data changes, so that an update keeps focus and scroll. */
export function region(pick, draw) {
  const element = el("div", { class: "region" });
  let drawn;
  function update(whole) {
    const data = pick(whole);
    const fingerprint = JSON.stringify(data);
    if (fingerprint !== drawn) element.replaceChildren(draw(data) || "");
    drawn = fingerprint;
  }
  return { element, update };
}
