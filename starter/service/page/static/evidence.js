// What a decision rests on: the risk, findings, checks and obligations.

import { el } from "./dom.js";
import { badge, bullets, card, count, muted, notice, paged, toneOf } from "./parts.js";

const line = (word, name, ...details) =>
  [el("div", { class: "line" }, el("strong", {}, name), word && badge(word)), details.map((each) => each && muted(each))];

const listCard = (title, items, aside, draw) => items.length > 0 && card(title, el("span", { class: "muted" }, aside), paged(items, draw, 5));

const share = (items, test) => `${items.filter(test).length} of ${items.length}`;

const withEvidence = (heading, evidence, open = false) =>
  evidence.length ? el("details", { open }, el("summary", {}, heading), bullets(evidence)) : el("p", { class: "leaf" }, heading);

export function riskCard(assessment) {
  if (!assessment) return null;
  const { risk, concerns, approvers } = assessment;
  return card("Risk", badge(risk.level),
    el("div", { class: `score ${toneOf(risk.level)}` },
      el("strong", {}, String(risk.score)), el("span", { class: "muted" }, "of 100"),
      el("progress", { max: 100, value: risk.score, "aria-hidden": "true" })),
    risk.unknowns.map((unknown) => notice("warn", unknown)),
    risk.factors.map((factor) => withEvidence([el("code", {}, `${factor.points < 0 ? "" : "+"}${factor.points}`), " ", factor.name.replaceAll("_", " ")], factor.evidence, factor.evidence.length <= 3)),
    concerns.length > 0 && el("h3", {}, "Impact"),
    concerns.map((concern) => withEvidence([el("strong", {}, concern.head), " ", badge(concern.severity), " ", concern.text], concern.evidence)),
    approvers.length > 0 && [el("h3", {}, "Who must approve"), bullets(approvers)]);
}

export const findingsCard = (findings) =>
  listCard("Needs a person", findings, count(findings.length, "finding"), (each) =>
    line(null, each.place, [each.reason, " ", el("code", {}, each.id)]));

export const checksCard = (checks) =>
  listCard("Checks", checks, `${share(checks, (each) => each.outcome === "passed")} passed`, (each) =>
    line(each.outcome, each.name, each.detail));

const whereOf = (result) => (result.artifact.format === "attestation" ? ", not a test" : ` in ${result.environment}`);

export const obligationsCard = (obligations) =>
  listCard("Obligations", obligations, `${share(obligations, (each) => each.status === "met")} met`, ({ obligation, status, result }) =>
    line(status, `${obligation.name} still works when ${obligation.field} changes`, obligation.why,
      result && `${result.test}, at ${result.revision.slice(0, 8)}${whereOf(result)}. ${result.detail}`));
