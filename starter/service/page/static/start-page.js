// Starts a run of any kind.

import { startRun } from "./api.js";
import { changeFields, driftFields } from "./change-form.js";
import { datasetPicker } from "./dataset-picker.js";
import { el, put } from "./dom.js";
import { field, muted, notice } from "./parts.js";

const KINDS = {
  change: {
    title: "Propose a change", button: "Start the change", fields: changeFields,
    about: "tidegate finds what the change would break, scores the risk, and asks the owners to approve a plan.",
  },
  drift: {
    title: "Repair a drift", button: "Start the repair", fields: driftFields,
    about: "A table has already changed. tidegate finds the code that broke, and opens pull requests that repair it.",
  },
  finops: {
    title: "Retire a table", button: "Start the retirement", fields: () => ({ elements: [], read: () => ({}) }),
    about: "tidegate checks that nothing uses the table, and asks its owners to approve retiring it.",
  },
  incident: {
    title: "Report an incident", button: "Report the incident", fields: incidentFields,
    about: "For critical incidents only. tidegate asks the systems downstream to undo what they did with a table's "
      + "bad data. If you are an approver, those requests can go out at once, and the id of an incident that has "
      + "ended replays it. Anybody else's report waits for an approver.",
  },
};

function incidentFields() {
  const id = el("input", { id: "incident", required: true, autocomplete: "off", placeholder: "From your tracker" });
  const [since, until] = ["since", "until"].map((name) => el("input", { id: name, type: "datetime-local" }));
  const moment = (input) => (input.value ? new Date(input.value).toISOString() : null);
  return {
    elements: [field("Incident id", id), field("Data bad since (optional)", since),
      field("Data good again at (optional)", until),
      muted(`Times are in your time zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`)],
    read: () => ({ incident_id: id.value, since: moment(since), until: moment(until) }),
  };
}

/** Goes to the new run, unless there is something to read first. */
function arrive({ run_id: runId, summary }, outcome) {
  const href = runId && `/runs/${encodeURIComponent(runId)}`;
  if (summary === `Started the run ${runId}.`) location.assign(href);
  else put(outcome, notice("warn", summary, " ", href && el("a", { href }, "Open the run")));
}

export function showStartPage(main) {
  let kind, fields;
  const picker = datasetPicker();
  const [heading, about, own] = [el("h1"), muted(), el("div")];
  const submit = el("button", { class: "primary" });
  const outcome = el("div", { role: "status" });
  const tabs = Object.entries(KINDS).map(([value, { title }]) =>
    el("button", { type: "button", value, click: () => value === kind || choose(value) }, title));

  function choose(wanted) {
    kind = Object.hasOwn(KINDS, wanted) ? wanted : "change";
    const chosen = KINDS[kind];
    fields = chosen.fields();
    history.replaceState(null, "", `?kind=${kind}`);
    document.title = `${chosen.title} · tidegate`;
    tabs.forEach((tab) => tab.setAttribute("aria-pressed", tab.value === kind));
    put(heading, chosen.title);
    put(about, chosen.about);
    put(own, fields.elements);
    put(submit, chosen.button);
    put(outcome);
    picker.sendColumnsTo(fields.onColumns);
  }

  async function start(event) {
    event.preventDefault();
    submit.disabled = true;
    put(outcome, muted("Starting…"));
    try {
      if (!picker.name()) throw new Error("Name a dataset.");
      arrive(await startRun(kind, { dataset: picker.name(), ...fields.read() }), outcome);
    } catch (error) {
      put(outcome, notice("bad", error.message));
    } finally {
      submit.disabled = false;
    }
  }

  put(main, el("div", { class: "narrow start" },
    el("div", { class: "kinds", role: "group", "aria-label": "Kind of run" }, tabs), heading, about,
    el("form", { class: "card", submit: start }, picker.element, own, submit, outcome)));
  choose(new URLSearchParams(location.search).get("kind"));
}
