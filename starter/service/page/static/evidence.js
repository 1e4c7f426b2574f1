// What a decision rests on: the risk, findings, checks and obligations.

import { el } from "./dom.js";
import { badge, bullets, card, count, muted, notice, paged, toneOf } from "./parts.js";

const WORDS = { met: "passed", missing: "not checked yet", voided: "out of date" };

const line = (word, name, ...details) =>
  [el("div", { class: "line" }, el("strong", {}, name), word && badge(word, WORDS[word])),
    details.map((each) => each && muted(each))];

const listCard = (title, items, aside, draw) =>
  items.length > 0 && card(title, el("span", { class: "muted" }, aside), paged(items, draw, 5));

const share = (items, test) => `${items.filter(test).length} of ${items.length}`;

const withEvidence = (heading, evidence, open = false) =>
  evidence.length
    ? el("details", { open }, el("summary", {}, heading), bullets(evidence))
    : el("p", { class: "leaf" }, heading);

const factorView = ({ points, name, evidence }) =>
  withEvidence([el("code", {}, `${points < 0 ? "" : "+"}${points}`), " ", name.replaceAll("_", " ")],
    evidence, evidence.length <= 3);

const concernView = ({ head, severity, text, evidence }) =>
  withEvidence([el("strong", {}, head), " ", badge(severity), " ", text], evidence);

export function riskCard(assessment) {
  if (!assessment) return null;
  const { risk, concerns } = assessment;
  return card("Risk", badge(risk.level),
    el("div", { class: `score ${toneOf(risk.level)}` },
      el("strong", {}, String(risk.score)), el("span", { class: "muted" }, "of 100"),
      el("progress", { max: 100, value: risk.score, "aria-hidden": "true" })),
    risk.unknowns.map((unknown) => notice("warn", unknown)),
    risk.factors.map(factorView),
    concerns.length > 0 && el("h3", {}, "Impact"),
    concerns.map(concernView));
}

export const findingsCard = (findings) =>
  listCard("Needs a person", findings, count(findings.length, "finding"), (each) =>
    line(null, each.place, [each.reason, " ", el("code", {}, each.id)]));

export const checksCard = (checks) =>
  listCard("Checks", checks, `${share(checks, (each) => each.outcome === "passed")} passed`, (each) =>
    line(each.outcome, each.name, each.detail));

const whereOf = (result) => (result.artifact.format === "attestation" ? ", not a test" : ` in ${result.environment}`);

const obligationView = ({ obligation, status, result }) =>
  line(status, `Does ${obligation.name} still work when ${obligation.field} changes?`, obligation.why,
    result && `${result.test}, at ${result.revision.slice(0, 8)}${whereOf(result)}. ${result.detail}`);

export const obligationsCard = (all) =>
  listCard("Downstream checks", all, `${share(all, (each) => each.status === "met")} passed`, obligationView);
