// What people have said to a run, and its audit chain.

import { el } from "./dom.js";
import { badge, card, count, muted, notice, paged, when } from "./parts.js";

export const decisionsCard = (decisions) =>
  decisions.length > 0 && card("Answers", null, paged(decisions.toReversed(), (each) => [
    el("div", { class: "line" }, el("span", {}, el("strong", {}, each.by), ` · ${each.action}`), badge(each.outcome)),
    each.comment && el("blockquote", {}, each.comment),
    muted(each.why && `${each.why} `, when(each.at)),
  ], 3));

const entryView = (entry) =>
  el("details", {},
    el("summary", {}, `${entry.sequence}. `, el("strong", {}, entry.event.replaceAll("_", " ")), " ",
      el("small", { class: "muted" }, when(entry.at), " · ", el("code", {}, entry.digest.slice(0, 12)))),
    el("pre", { class: "listing" }, JSON.stringify(entry.facts, null, 2)));

export const auditCard = (audit) =>
  audit && card("Audit chain", badge(audit.fault ? "broken" : "intact"),
    audit.fault && notice("bad", audit.fault),
    el("details", {}, el("summary", {}, `Everything that the run did: ${count(audit.entries.length, "event")}`),
      muted("Newest first. Each entry holds the digest of the one before."),
      paged(audit.entries.toReversed(), entryView)));
