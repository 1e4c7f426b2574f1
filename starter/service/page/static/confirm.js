// Asks before something that cannot be undone.

import { el } from "./dom.js";

/** The safe button has the focus, so that a repeated key press does no harm. */
export function confirmed(label, warning) {
  const dialog = el("dialog", { class: "card", "aria-label": `${label}?` },
    el("h2", {}, `${label}?`), el("p", {}, warning),
    el("div", { class: "actions" },
      el("button", { type: "button", autofocus: true, click: () => dialog.close() }, "Go back"),
      el("button", { type: "button", class: "danger", click: () => dialog.close("yes") }, label)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}
