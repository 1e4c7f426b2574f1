// Whatever else can be done to a run: a form for each action that is the reader's, and who may do the rest.

import { el, put } from "./dom.js";
import { formView } from "./form.js";
import { outcomeLine } from "./outcome.js";
import { card, muted } from "./parts.js";

// The next step that a form carries out, where the two are called differently.
const STEPS = { settle: "choose", correct: "choose", command: "unlock", stand_in: "override" };

const stepOf = (form) => STEPS[form.action] ?? form.action;

const isDue = (run, form) =>
  form.action === "settle" ||
  (form.action !== "correct" && (run.next ?? []).some((step) => !step.optional && step.action === stepOf(form)));

export function actionsPanel(runId, refresh) {
  const outcome = outcomeLine(runId, "action", refresh);
  const [list, others] = [el("div"), el("div")];
  const element = card("What you can do", null, list, outcome.element, others);
  const views = new Map();

  function viewOf(form) {
    const key = `${runId} ${form.action} ${form.subject}`;
    if (!views.has(key)) views.set(key, formView(key, outcome));
    views.get(key).update(form);
    return views.get(key).element;
  }

  function update(run) {
    const { forms = [], barred = {} } = run.actions ?? {};
    const mine = forms.filter((form) => !barred[form.action]);
    const elements = mine.map(viewOf);
    mine.forEach((form, at) => elements[at].classList.toggle("due", isDue(run, form)));
    // Moving an element would take the focus from it, so only those that come or go are touched.
    [...list.children].filter((each) => !elements.includes(each)).forEach((each) => each.remove());
    elements.forEach((each, at) => list.children[at] === each || list.insertBefore(each, list.children[at] ?? null));
    put(others, forms.filter((form) => barred[form.action])
      .map((form) => muted(el("strong", {}, `${form.label}: `), barred[form.action])));
    outcome.update(run);
    element.hidden = forms.length === 0 && !outcome.element.hasChildNodes();
  }

  return { element, update };
}
