// What became of an incident's undo requests. One that failed or is in doubt is never folded away.

import { el } from "./dom.js";
import { badge, card, muted, paged } from "./parts.js";

const TONE_WORDS = { outcome_unknown: "unknown", skipped: "missing", accepted: "waiting" };
const FEWEST_SHOWN = 5;

const describe = (receipt) => [
  el("div", { class: "line" },
    el("strong", {}, receipt.request), badge(TONE_WORDS[receipt.status] ?? receipt.status, receipt.outcome)),
  muted(receipt.reason, receipt.receipt_id && [" Receipt ", el("code", {}, receipt.receipt_id)]),
];

export function receiptsCard(receipts) {
  if (!receipts.length) return null;
  const having = (...statuses) => receipts.filter((each) => statuses.includes(each.status)).length;
  const shown = Math.max(FEWEST_SHOWN, receipts.length - having("succeeded"));
  return card("Undo requests", el("span", { class: "muted" }, `${having("succeeded")} of ${receipts.length} undone`),
    paged(receipts, describe, shown));
}
