// The fields that say what changes in a table: for a change that is proposed, or one that has happened.

import { el, put } from "./dom.js";
import { field, muted } from "./parts.js";

const PROPOSED = {
  rename: { label: "Rename a column", asks: "New name" },
  retype: { label: "Change a column's type", asks: "New type" },
  redefine: { label: "Change a column's meaning", asks: "New meaning" },
  drop: { label: "Drop a column" },
  move: { label: "Rename or move the table", asks: "New table name" },
};
const HAPPENED = {
  detect: { label: "Find it out from DataHub" },
  rename: { label: "A column was renamed", asks: "New name" },
  retype: { label: "A column's type changed", asks: "New type" },
  supersede: { label: "A new column is filled instead of an old one", asks: "New name" },
  drop: { label: "A column was dropped" },
  move: { label: "The table was renamed or moved", asks: "New table name" },
};
const STRATEGIES = {
  auto: { label: "Direct if safe, or else staged" },
  direct: { label: "Direct: one pull request" },
  staged: { label: "Staged: add, migrate, then drop" },
};
const WHOLE_TABLE = ["move", "detect"];

const options = (choices) => Object.entries(choices).map(([value, { label }]) => el("option", { value }, label));
const textInput = (id) => el("input", { id, required: true, maxlength: 255, autocomplete: "off" });

function offer(control, isWanted) {
  control.parentElement.hidden = control.disabled = !isWanted;
}

function changeRow(number, label, kinds, column, onRemove) {
  const kind = el("select", { id: `kind-${number}`, change: ask }, options(kinds));
  const value = textInput(`value-${number}`);
  const element = el("div", {}, field(label, kind), field("Column", column), field("", value),
    onRemove && el("button", { type: "button", class: "more", click: onRemove }, "Remove this change"));

  function ask() {
    const { asks } = kinds[kind.value];
    offer(column, !WHOLE_TABLE.includes(kind.value));
    offer(value, asks);
    value.previousSibling.textContent = asks ?? "";
    value.placeholder = kind.value === "move" ? "table, schema.table or database.schema.table" : "";
  }

  function read() {
    const parts = [column, value].filter((each) => !each.disabled).map((each) => each.value.trim());
    if (parts.includes("")) throw new Error("A field holds only spaces. Fill it in.");
    if (parts[1] && parts[0].includes(":")) throw new Error("A column with a colon in its name can only be dropped.");
    return [kind.value, parts.join(":")];
  }

  ask();
  return { element, column, read };
}

/** One change or more, and the part of the request that states them. */
function changeRows(label, kinds, newColumn) {
  const rows = new Set(), list = el("div", { class: "changes" });
  const { detect, ...stated } = kinds;
  let made = 0;

  function add() {
    const remove = () => (rows.delete(row), row.element.remove(), more.focus());
    const row = changeRow(++made, label, rows.size ? stated : kinds, newColumn(`column-${made}`), rows.size && remove);
    rows.add(row);
    list.append(row.element);
    return row.element.querySelector("select");
  }

  function read() {
    const body = {};
    for (const [kind, argument] of [...rows].map((row) => row.read())) {
      if (kind === "move" && body.move) throw new Error("A table can get only one new name. Remove the other.");
      if (kind === "detect" && rows.size > 1) throw new Error("State every change, or leave all of them to DataHub.");
      if (kind !== "detect") body[kind] = kind === "move" ? argument : [...(body[kind] ?? []), argument];
    }
    return body;
  }

  const more = el("button", { type: "button", class: "more", click: () => add().focus() }, "Add another change");
  add();
  return { elements: [list, more], read, columns: () => [...rows].map((row) => row.column) };
}

export function changeFields() {
  let known = {};

  // The first option is empty, so no column is ever changed that nobody picked.
  function listColumns(select) {
    put(select, el("option", { value: "" }, known.instead || "Pick a column"),
      known.columns?.map((each) => el("option", { value: each.name }, `${each.name} (${each.type})`)));
    return select;
  }

  const rows = changeRows("Change", PROPOSED, (id) => listColumns(el("select", { id, required: true })));
  const strategy = el("select", { id: "strategy" }, options(STRATEGIES));
  const reason = el("textarea", { id: "reason", rows: 2, maxlength: 1000 });
  return {
    elements: [rows.elements, field("Strategy", strategy), field("Reason (optional)", reason),
      muted("Those who are asked to approve read your reason, and it stays on record.")],
    read: () => ({ ...rows.read(), strategy: strategy.value, reason: reason.value }),
    onColumns(found) {
      known = found;
      rows.columns().forEach(listColumns);
    },
  };
}

/** The column is typed, since DataHub no longer lists one that was renamed or dropped. */
export const driftFields = () => changeRows("What happened", HAPPENED, textInput);
