// What can be done about a dropped column, and the buttons that choose.

import { choose } from "./api.js";
import { fileView } from "./diff.js";
import { el, put } from "./dom.js";
import { badge, card, muted, notice, region } from "./parts.js";

export function choicesPanel(runId, refresh) {
  const outcome = el("div", { role: "status" });

  async function send(column, fill) {
    put(outcome, muted("Sending…"));
    try {
      const { result, refusal } = await choose(runId, column, fill);
      put(outcome, refusal ? notice("bad", `Your choice did not count. ${refusal}`) : notice(result === "queued" ? "busy" : "good", `Your choice is ${result}.`));
    } catch (error) {
      put(outcome, notice("bad", error.message));
    }
    refresh();
  }

  function offerView(offer) {
    const value = offer.way === "value" && el("input", { required: true, maxlength: 500, placeholder: "0 or 'unknown'", "aria-label": `SQL value for ${offer.column}` });
    const submit = (event) => {
      event.preventDefault();
      send(offer.column, value ? value.value : offer.way === "null" ? "NULL" : null);
    };
    return el("li", {}, el("strong", {}, offer.label), " ", offer.is_chosen && badge("counted", "chosen"), muted(offer.effect),
      offer.files.map((file, at) => fileView(file, at === 0)),
      offer.command && [
        el("p", {}, el("code", {}, offer.command)),
        el("form", { class: "actions", submit }, value, el("button", { "aria-label": offer.label }, "Choose")),
      ]);
  }

  return region((run) => run.offers, (offers) =>
    offers.length > 0 && card("A dropped column", null, el("ul", { class: "rows" }, offers.map(offerView)), outcome));
}
