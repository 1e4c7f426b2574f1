// Draws one of the forms that the service describes, and builds its request.

import { confirmed } from "./confirm.js";
import { el, put } from "./dom.js";
import { keepDraft } from "./memory.js";
import { field, muted } from "./parts.js";

const CHANGED = "The run changed while this form was open. Go back and read it first, unless you have.";
let ids = 0;

/** Lists are joined, so that several fields can each add to one. */
function merge(into, more) {
  for (const [name, value] of Object.entries(more)) {
    if (Array.isArray(value)) into[name] = [...(into[name] ?? []), ...value];
    else into[name] = typeof value === "object" ? merge(into[name] ?? {}, value) : value;
  }
  return into;
}

const encoded = (file) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve({ name: file.name, content_base64: reader.result.split(";base64,")[1] ?? "" });
  reader.onerror = () => reject(new Error(`${file.name} cannot be read. Pick it again.`));
  reader.readAsDataURL(file);
});

function controlFor({ kind, required, options }) {
  const shared = { id: `input-${ids++}`, required };
  if (kind === "prose") return el("textarea", { ...shared, rows: 2, maxlength: 2000 });
  if (kind === "files") return el("input", { ...shared, type: "file", multiple: true });
  if (kind === "secret") return el("input", { ...shared, type: "password", autocomplete: "off" });
  if (kind !== "pick") return el("input", { ...shared, maxlength: 1000, list: `${shared.id}-list` });
  // Nothing is picked for the reader. An entry's value is its effect, so a draft never lands on another.
  return el("select", shared, el("option", { value: "" }, required ? "Pick one…" : "Not stated"),
    options.map((each) => el("option", { value: JSON.stringify(each.adds) }, each.label)));
}

async function valueOf({ name, kind }, control) {
  const text = control.value.trim();
  if (!text) return {};
  if (kind === "files") return { [name]: await Promise.all([...control.files].map(encoded)) };
  if (kind === "pick") return JSON.parse(text);
  return kind === "claim" ? { claims: { [name]: [text] } } : { [name]: text };
}

function inputView(draftKey, input) {
  const control = controlFor(input);
  const isKept = !["files", "secret"].includes(input.kind);
  const clear = isKept ? keepDraft(`${draftKey} ${input.name}`, control) : () => (control.value = "");
  const suggestions = control.hasAttribute("list") &&
    el("datalist", { id: `${control.id}-list` }, input.options.map((each) => el("option", { value: each.label })));
  const label = input.required ? input.label : `${input.label} (optional)`;
  return { nodes: [field(label, control), suggestions], clear, value: () => valueOf(input, control) };
}

/** It outlives updates, and redraws only the fields that change. */
export function formView(draftKey, outcome) {
  const [summary, hint, fields, button] = [el("summary"), muted(), el("div"), el("button")];
  const element = el("details", { class: "form" }, summary, el("form", { submit }, hint, fields, button));
  let form, hasChanged = false, inputs = new Map();

  async function submit(event) {
    event.preventDefault();
    const [sent, views] = [form, [...inputs.values()]];
    const warning = hasChanged ? CHANGED : sent.confirm;
    hasChanged = false;
    if (warning && !(await confirmed(sent.label, warning))) return;
    const body = async () => (await Promise.all(views.map((each) => each.value()))).reduce(merge, merge({}, sent.body));
    if (!(await outcome.send(sent.action, sent.path, body))) return;
    views.forEach((each) => each.clear());
    element.open = hasChanged = false;
  }

  function update(next) {
    if (form && element.open && JSON.stringify(form.body) !== JSON.stringify(next.body)) hasChanged = true;
    form = next;
    summary.textContent = button.textContent = form.label;
    hint.textContent = form.hint;
    const marks = form.inputs.map((each) => JSON.stringify(each));
    if (marks.join() === [...inputs.keys()].join()) return;
    inputs = new Map(marks.map((mark, at) => [mark, inputs.get(mark) ?? inputView(draftKey, form.inputs[at])]));
    put(fields, [...inputs.values()].map((each) => each.nodes));
  }

  /** `option` is picked in the form's first list. */
  function open(option) {
    element.open = true;
    if (option) fields.querySelector("select").value = JSON.stringify(option.adds);
    element.scrollIntoView({ block: "center" });
    (fields.querySelector("select:invalid, input, textarea") ?? summary).focus();
  }

  return { element, update, open };
}
