// The other runs that a run has to do with: its attempts, its rivals and its burst.

import { el } from "./dom.js";
import { badge, card, muted } from "./parts.js";

export const runLink = (runId, label) => el("a", { href: `/runs/${encodeURIComponent(runId)}` }, label);

const row = (run) =>
  el("li", {}, el("div", {},
    runLink(run.run_id, run.label), " ", badge(run.state),
    muted(run.title, el("br"), el("code", {}, run.run_id))));

export const relatedCard = (runs = []) =>
  runs.length > 0 && card("Related runs", null, el("ul", { class: "rows" }, runs.map(row)));
