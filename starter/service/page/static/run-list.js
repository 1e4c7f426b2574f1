// Every recent run, with those that wait for the reader first.

import { get } from "./api.js";
import { el, put } from "./dom.js";
import { badge, card, muted, notice, paged, region, when } from "./parts.js";

const REFRESH_MS = 15000;
const MOST = 200;
const GROUPS = [
  ["Waiting for me", (run) => run.waiting_for_me, "Nothing needs your approval."],
  ["In progress", (run) => !run.waiting_for_me && run.expires_at, "No other run is open."],
  ["Ended", (run) => !run.expires_at, "No run has ended yet."],
];

const row = (run) =>
  el("div", { class: "run" },
    el("a", { href: `/runs/${encodeURIComponent(run.run_id)}` }, run.title),
    el("span", { class: "badges" }, run.risk && badge(run.risk.level, `${run.risk.level} risk`), badge(run.trouble ? "stuck" : run.state)),
    muted(run.summary),
    el("small", { class: "muted" }, run.shadow && "shadow ", run.kind, " · ", when(run.started_at)));

export async function showRuns(main) {
  let runs = [];
  const filter = el("input", { type: "search", "aria-label": "Filter runs", placeholder: "Filter runs", input: draw });
  const trouble = el("div", { role: "status" });
  const groups = GROUPS.map(([title, belongs, none]) =>
    region((all) => all.filter(belongs), (some) =>
      card(title, badge("count", String(some.length)), some.length ? paged(some, row) : muted(filter.value ? "No match." : none))));

  function draw() {
    const wanted = filter.value.trim().toLowerCase();
    const found = runs.filter((run) => [run.title, run.run_id, run.kind, run.state].join(" ").toLowerCase().includes(wanted));
    groups.forEach((group) => group.update(found));
  }

  async function refresh() {
    try {
      ({ runs } = await get("/api/runs", { limit: MOST }));
      put(trouble);
      draw();
    } catch (error) {
      put(trouble, notice("bad", error.message));
    }
  }

  document.title = "Runs · tidegate";
  put(main, el("div", { class: "heading" }, el("h1", {}, "Runs"), filter), trouble, groups.map((group) => group.element));
  await refresh();
  setInterval(() => document.hidden || refresh(), REFRESH_MS);
}
