// Picks a dataset and one of its real columns, and starts a change.

import { get, startChange } from "./api.js";
import { el, put } from "./dom.js";
import { field, muted, notice } from "./parts.js";

const TYPING_MS = 250;
const KINDS = {
  rename: { label: "Rename it", asks: "New name" },
  retype: { label: "Change its type", asks: "New type" },
  redefine: { label: "Change its meaning", asks: "New meaning" },
  drop: { label: "Drop it" },
};

export function showChangeForm(main) {
  let chosen, typing;
  const suggestions = el("datalist", { id: "datasets" });
  const dataset = el("input", { id: "dataset", list: "datasets", required: true, autocomplete: "off", placeholder: "A name, a URN or a DataHub address", input: typed, change: loadColumns });
  const column = el("select", { id: "column", required: true });
  const kind = el("select", { id: "kind", change: askForValue }, Object.entries(KINDS).map(([value, { label }]) => el("option", { value }, label)));
  const value = el("input", { id: "value", required: true, maxlength: 255, autocomplete: "off" });
  const valueField = field("", value);
  const submit = el("button", { class: "primary" }, "Start the change");
  const outcome = el("div", { role: "status" });

  function forgetColumns() {
    chosen = null;
    put(column, el("option", { value: "" }, "Pick a dataset first"));
  }

  function typed() {
    forgetColumns();
    clearTimeout(typing);
    typing = setTimeout(suggest, TYPING_MS);
  }

  async function suggest() {
    const text = dataset.value;
    const found = await get("/page/datasets", { text }).catch(() => []); // choosing one reports the fault
    if (text === dataset.value) put(suggestions, found.map((each) => el("option", { value: each.value }, each.platform)));
  }

  async function loadColumns() {
    const name = dataset.value;
    if (!name.trim()) return;
    try {
      const found = await get("/page/columns", { dataset: name });
      if (name !== dataset.value) return;
      chosen = found.urn;
      put(column, found.columns.map((each) => el("option", { value: each.name }, `${each.name} (${each.type})`)));
      put(outcome, !found.columns.length && notice("warn", "DataHub lists no columns for this dataset."));
    } catch (error) {
      if (name === dataset.value) put(outcome, notice("bad", error.message));
    }
  }

  function askForValue() {
    const { asks } = KINDS[kind.value];
    valueField.hidden = value.disabled = !asks;
    valueField.querySelector("label").textContent = asks ?? "";
  }

  async function start(event) {
    event.preventDefault();
    const argument = value.disabled ? column.value : `${column.value}:${value.value}`;
    submit.disabled = true;
    try {
      const runId = await startChange(chosen, kind.value, argument);
      location.assign(`/runs/${encodeURIComponent(runId)}`);
    } catch (error) {
      put(outcome, notice("bad", error.message));
    } finally {
      submit.disabled = false;
    }
  }

  document.title = "Propose a change · tidegate";
  put(main, el("div", { class: "narrow" },
    el("h1", {}, "Propose a change"),
    muted("tidegate finds what the change would break, scores the risk, and asks the owners to approve a plan."),
    el("form", { class: "card", submit: start },
      field("Dataset", dataset), suggestions, field("Column", column), field("Change", kind), valueField, submit, outcome)));
  forgetColumns();
  askForValue();
  suggest();
}
