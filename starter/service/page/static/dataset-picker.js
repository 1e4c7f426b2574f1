// The field in which every form names its dataset. It suggests names, and can look up the columns.

import { get } from "./api.js";
import { el, put } from "./dom.js";
import { field, notice } from "./parts.js";

const TYPING_MS = 250;

export function datasetPicker() {
  let typing, wantsColumns, asked = null, turn = 0;
  const suggestions = el("datalist", { id: "datasets" });
  const trouble = el("div", { role: "status" });
  const input = el("input", {
    id: "dataset", list: "datasets", required: true, maxlength: 2000, autocomplete: "off",
    placeholder: "A name, a URN or a DataHub address", input: typed, change: lookUp, blur: lookUp,
    // The browser would stop at the empty column, and never say that it is being looked up.
    keydown: (event) => event.key === "Enter" && lookUp(),
  });
  const name = () => input.value.trim();

  function forget() {
    turn += 1; // answers that are still on their way are for an older turn, and are dropped
    asked = null;
    put(trouble);
    wantsColumns?.({ instead: "Pick a dataset first" });
  }

  function typed() {
    if (name() === asked) return;
    forget();
    clearTimeout(typing);
    typing = setTimeout(() => Promise.all([suggest(), lookUp({ quietly: true })]), TYPING_MS);
  }

  async function suggest() {
    const text = name();
    const found = await get("/page/datasets", { text }).catch(() => []); // using the name reports the fault
    if (text === name()) put(suggestions, found.map((each) => el("option", { value: each.value }, each.platform)));
  }

  async function lookUp({ quietly } = {}) {
    if (!wantsColumns || !name()) return;
    trouble.hidden = Boolean(quietly) && document.activeElement === input; // half a name is no mistake yet
    if (name() === asked) return;
    const mine = ++turn;
    asked = name();
    put(trouble);
    wantsColumns({ instead: "Looking up its columns…" });
    try {
      const { columns } = await get("/page/columns", { dataset: asked });
      if (mine === turn) wantsColumns({ columns, instead: !columns.length && "DataHub lists no columns for it" });
    } catch (error) {
      if (mine !== turn) return;
      wantsColumns({ instead: "The look-up failed" });
      const again = el("button", { type: "button", click: () => (forget(), lookUp()) }, "Try again");
      put(trouble, notice("bad", error.message, " ", again));
    }
  }

  /** `listener` gets the `columns`, or what to say `instead`. Without one, nothing is looked up. */
  function sendColumnsTo(listener) {
    wantsColumns = listener;
    forget();
    lookUp();
  }

  suggest();
  return { element: el("div", {}, field("Dataset", input), suggestions, trouble), name, sendColumnsTo };
}
