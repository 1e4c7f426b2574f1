// What happened, what is true now, and who must do what next.

import { el, outsideLink } from "./dom.js";
import { card, muted, notice, paged, toneOf } from "./parts.js";
import { runLink } from "./related.js";

const MOST_ALIKE = 3;
// A run can have any number of these. No step of a deployment is ever folded away.
const ONE_EACH = ["waive", "evidence", "attest", "choose", "receipt", "fix"];
const LINKS = { merge: "Open the pull request" };

function how(step) {
  if (!step.command) return null;
  const listing = el("pre", { class: "listing" }, step.command);
  if (step.action === "deploy") return listing;
  return el("details", {}, el("summary", { class: "muted" }, "On the command line"), listing);
}

function stepView(step, buttonFor) {
  if (step.action === "wait") return muted(step.what);
  return [
    el("p", {}, el("strong", {}, step.who), step.optional && el("span", { class: "muted" }, " (optional)")),
    el("p", {}, step.what, " ", step.link && outsideLink(step.link, LINKS[step.action] ?? "See it in DataHub"),
      step.arguments?.run && runLink(step.arguments.run, "Open that run")),
    buttonFor(step),
    how(step),
  ];
}

function stepsView(steps, buttonFor) {
  const draw = (step) => stepView(step, buttonFor);
  const [seen, first, rest] = [{}, [], []];
  for (const step of steps) {
    seen[step.action] = (seen[step.action] ?? 0) + 1;
    (ONE_EACH.includes(step.action) && seen[step.action] > MOST_ALIKE ? rest : first).push(step);
  }
  return [
    el("ol", { class: "next", "aria-label": "Next steps" }, first.map((step) => el("li", {}, draw(step)))),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more like these`), paged(rest, draw)),
  ];
}

/** `buttonFor` gives the control with which the reader can take a step, if there is one. */
export const standingCard = (run, buttonFor) =>
  card("Where it stands", null,
    el("p", {}, run.happened),
    notice(run.trouble ? "bad" : toneOf(run.state), run.now),
    el("h3", {}, "What is next"),
    run.next.length > 0 ? stepsView(run.next, buttonFor) : muted("Nobody has anything left to do."));
