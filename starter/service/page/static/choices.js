// What can be done about a dropped column, and the buttons that choose.

import { runPath } from "./api.js";
import { fileView } from "./diff.js";
import { el } from "./dom.js";
import { keepDraft } from "./memory.js";
import { outcomeLine } from "./outcome.js";
import { badge, card, muted, notice, region } from "./parts.js";

export function choicesPanel(runId, refresh) {
  const outcome = outcomeLine(runId, "choice", refresh);

  function chooser({ way, column, label }) {
    const value = way === "value" && el("input", {
      required: true, maxlength: 500, placeholder: "0 or 'unknown'", "aria-label": `SQL value for ${column}`,
    });
    const clear = value ? keepDraft(`${runId} fill ${column}`, value) : () => {};
    async function submit(event) {
      event.preventDefault();
      const fill = { value: value.value, null: "NULL", remove: null }[way];
      if (await outcome.send("choose", `${runPath(runId)}/choose`, () => ({ column, fill }))) clear();
    }
    return el("form", { class: "choose", submit }, value, el("button", { "aria-label": `Choose: ${label}` }, "Choose"));
  }

  const offerView = (offer) =>
    el("li", {}, el("strong", {}, offer.label), " ", offer.is_chosen && badge("counted", "chosen"), muted(offer.effect),
      offer.files.map((file, at) => fileView(file, at === 0 && !offer.isSettled)),
      offer.command && !offer.refusal && !offer.ended && (offer.way === "value" || !offer.is_chosen) && chooser(offer));

  // Once a way is chosen, its diff is among the edits, and an open one here would be taken for it.
  const withRights = (run) => run.offers.map((each) => ({
    ...each,
    ended: run.ended,
    refusal: run.actions?.barred[`choose ${each.column}`],
    isSettled: run.offers.some((other) => other.column === each.column && other.is_chosen),
  }));

  const list = region(withRights, (offers) => offers.length > 0 && card("A dropped column", null,
    [...new Set(offers.map((each) => each.refusal))].map((why) => why && notice("plain", `Others choose this. ${why}`)),
    el("ul", { class: "rows" }, offers.map(offerView)), outcome.element));

  return { element: list.element, update: (run) => [list, outcome].forEach((part) => part.update(run)) };
}
