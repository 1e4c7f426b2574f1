// What a run is about, where it stands, and where else it can be seen.

import { el, outsideLink } from "./dom.js";
import { badge, card, facts, kindName, muted, notice, riskBadge, stateBadge, when } from "./parts.js";

const STEPS = {
  observing: "Observe", planning: "Plan", publishing: "Publish", waiting: "Wait", reconciling: "Reconcile",
  recording: "Record",
};

export const title = (run) =>
  el("div", { class: "title" },
    el("p", { class: "badges" },
      el("span", { class: "kind" }, kindName(run.kind)), stateBadge(run),
      riskBadge(run.assessment?.risk), run.shadow && badge("shadow")),
    el("h1", {}, run.title),
    muted(el("code", {}, run.id), " · started ", when(run.started_at), run.requested_by && ` by ${run.requested_by}`));

export function progress(run) {
  const now = Object.keys(STEPS).indexOf(run.state);
  const steps = Object.values(STEPS).map((name, index) =>
    el("li", { class: index < now && "done", "aria-current": index === now && "step" }, name));
  return el("div", {},
    !run.ended && el("ol", { class: "steps", "aria-label": "Progress" }, steps),
    run.notes.map((note) => notice("warn", note)));
}

function factView({ label, lines, is_sql: isSql }) {
  if (isSql) return el("pre", { class: "listing" }, lines.join("\n"));
  const all = lines.map((line) => el("div", {}, line));
  return label === "Precedent" ? el("details", {}, el("summary", {}, "What was decided before"), all) : all;
}

export const overviewCard = (rows) =>
  rows.length > 0 && card("Summary", null,
    el("div", { class: "overview" }, facts(rows.map((row) => [row.label, factView(row)]))));

export const linksCard = (links) =>
  links.length > 0 && card("Links", null,
    el("ul", { class: "links" }, links.map((link) =>
      el("li", {}, outsideLink(link.url, link.label), link.state && badge(link.state)))));
