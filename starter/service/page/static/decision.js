// Approve or reject. The form outlives updates: its buttons never move, and a comment is never lost.

import { runPath } from "./api.js";
import { confirmed } from "./confirm.js";
import { el, put } from "./dom.js";
import { keepDraft } from "./memory.js";
import { outcomeLine } from "./outcome.js";
import { card, field, muted, notice, region, when } from "./parts.js";

const OVERRULES = "This plan has been approved. Rejecting it ends the run and closes its open pull requests.";

const myApprovalCounts = (run) =>
  run.decisions.some((each) => each.mine && each.action === "approve" && each.outcome === "counted");

const hasApprovals = (run) =>
  run.approved || run.decisions.some((each) => each.action === "approve" && each.outcome === "counted");

function whoMay(run) {
  if (!run.actions || run.approved) return null;
  const { barred, approvers, awaits_approval: isAwaited } = run.actions;
  if (!isAwaited) return muted("Nothing needs approval just now.");
  if (barred.approve) return notice("plain", `This is not yours to approve. ${barred.approve}`);
  if (approvers === null) return notice("warn", "DataHub cannot say just now who may approve. Any answer is checked.");
  return muted(`Who may approve: ${approvers}.`);
}

function standingOf(run) {
  if (run.ended) return muted("The run has ended.");
  if (!run.digest) return muted("There is no plan to answer just now.");
  return [
    el("p", {}, "Plan ", el("code", { title: run.digest }, run.digest.slice(0, 12)), run.approved && " is approved."),
    run.still_needed.length > 0 && muted(`Still needed: ${run.still_needed.join("; ")}.`),
    whoMay(run),
    muted("An answer holds for this plan only. The run expires ", when(run.expires_at), "."),
  ];
}

export function decisionPanel(runId, refresh) {
  let shown, acknowledged;
  const [standing, changed] = [el("div"), el("div", { role: "alert" })];
  const counted = el("div", { "aria-live": "polite" });
  const warnings = region((run) => run.branch_warnings, (all) => el("div", {}, all.map((one) => notice("warn", one))));
  warnings.element.setAttribute("role", "alert");
  const outcome = outcomeLine(runId, "decision", refresh);
  const comment = el("textarea", { id: "comment", rows: 3, maxlength: 2000 });
  const clearComment = keepDraft(`${runId} comment`, comment);
  const buttons = {
    approve: el("button", { type: "button", class: "primary", click: () => send("approve") }, "Approve"),
    reject: el("button", { type: "button", class: "danger", click: () => send("reject") }, "Reject"),
  };
  const form = el("div", {}, field("Comment", comment),
    el("div", { class: "actions" }, Object.values(buttons)), changed);
  const element = card("Your decision", null, form, warnings.element, outcome.element, counted, standing);

  async function send(action) {
    if (buttons[action].ariaDisabled === "true") return;
    const body = { plan_digest: acknowledged, comment: comment.value };
    if (action === "reject" && !comment.value.trim()) {
      outcome.warn("Rejecting ends the run. Say why in the comment.");
      return comment.focus();
    }
    if (action === "reject" && hasApprovals(shown) && !(await confirmed("Reject the plan", OVERRULES))) return;
    if (await outcome.send(action, `${runPath(runId)}/${action}`, () => body)) clearComment();
  }

  function acknowledge() {
    acknowledged = shown.digest;
    guard();
    comment.focus();
  }

  // A plan that changes under the reader's eyes must not inherit the click meant for the old one.
  // A button that is off keeps its turn in the tab order, so that no key press reaches its neighbour.
  function guard() {
    const isNew = Boolean(shown.digest) && acknowledged !== shown.digest;
    const needsMine = !shown.approved && !myApprovalCounts(shown) && shown.actions?.awaits_approval !== false;
    buttons.approve.ariaDisabled = isNew || !needsMine;
    buttons.reject.ariaDisabled = isNew;
    if (!isNew) put(changed);
    else if (!changed.firstChild) {
      put(changed, notice("warn", "The plan changed while this page was open. ",
        el("button", { type: "button", click: acknowledge }, "I have read the new plan")));
    }
  }

  function update(run) {
    const barred = run.actions?.barred ?? {};
    shown = run;
    acknowledged ??= run.digest;
    guard();
    form.hidden = run.ended || !run.digest || Boolean(barred.approve && barred.reject);
    for (const [action, button] of Object.entries(buttons)) button.classList.toggle("withheld", action in barred);
    put(standing, standingOf(run));
    if (myApprovalCounts(run) !== counted.hasChildNodes()) {
      put(counted, myApprovalCounts(run) && notice("good", "Your approval counted."));
    }
    warnings.update(run);
    outcome.update(run);
    element.hidden = run.ended && ![warnings.element, outcome.element, counted].some((each) => each.textContent);
  }

  return { element, update };
}
