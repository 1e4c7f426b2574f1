// Whatever else can be done to a run: a form for each action that is the reader's, and who may do the rest.

import { el, put } from "./dom.js";
import { formView } from "./form.js";
import { outcomeLine } from "./outcome.js";
import { card, muted } from "./parts.js";

// For each next step that has a form: the form's action, and the argument that picks from its list.
const FORMS = {
  waive: ["waive", "finding"], attest: ["attest", "asset"], unlock: ["command", "command"],
  receipt: ["receipt", "control"], choose: ["settle"], evidence: ["evidence"], override: ["override"],
  retry: ["retry"], cancel: ["cancel"], replay: ["replay"],
};

function carriesOut(form, step) {
  if (form.action !== FORMS[step.action]?.[0]) return false;
  if (form.action !== "settle") return true;
  const between = form.inputs[0].kind === "pick" ? "renames" : "tables";
  return step.arguments.dataset === form.body.dataset && step.arguments.between === between;
}

/** An override that the next steps do not advise has been given already, or would be refused. */
const offered = (run) => (run.actions?.forms ?? []).filter((form) =>
  form.action !== "override" || run.next.some((step) => carriesOut(form, step)));

function othersView(forms, barred) {
  const byReason = Map.groupBy(forms.filter((form) => barred[form.action]), (form) => barred[form.action]);
  return [...byReason].map(([why, some]) => muted(el("strong", {}, some.map((e) => e.label).join(" · "), ": "), why));
}

export function actionsPanel(runId, refresh) {
  const outcome = outcomeLine(runId, "action", refresh);
  const [list, others] = [el("div"), el("div")];
  const element = card("What you can do", null, list, outcome.element, others);
  const views = new Map();
  let mine = [];

  function viewOf(form) {
    const key = `${runId} ${form.action} ${form.subject}`;
    if (!views.has(key)) views.set(key, formView(key, outcome));
    return views.get(key);
  }

  function update(run) {
    const [forms, barred] = [offered(run), run.actions?.barred];
    mine = forms.filter((form) => !barred[form.action]);
    mine.forEach((form) => viewOf(form).update(form));
    const elements = mine.map((form) => viewOf(form).element);
    // Moving an element would take the focus from it, so only those that come or go are touched.
    [...list.children].filter((each) => !elements.includes(each)).forEach((each) => each.remove());
    elements.forEach((each, at) => list.children[at] === each || list.insertBefore(each, list.children[at] ?? null));
    put(others, othersView(forms, barred));
    outcome.update(run);
    element.hidden = forms.length === 0 && !outcome.element.hasChildNodes();
  }

  /** The button that opens a next step's form, if that step is the reader's to take. */
  function buttonFor(step) {
    const form = mine.find((each) => carriesOut(each, step));
    if (!form) return null;
    const [, name] = FORMS[step.action];
    const option = name && form.inputs[0].options.find((each) => each.adds[name] === step.arguments[name]);
    if (name && !option) return null;
    return el("button", { type: "button", class: "step", click: () => viewOf(form).open(option) }, `${form.label}…`);
  }

  return { element, update, buttonFor };
}
