// Approve or reject. The form outlives updates, so that a half-written comment is never lost.

import { decide } from "./api.js";
import { el, put } from "./dom.js";
import { card, field, muted, notice, when } from "./parts.js";

const NOUNS = { approve: "approval", reject: "rejection" };

function outcomeOf(action, verdict) {
  if (!verdict) return notice("busy", `Your ${NOUNS[action]} is queued. It is judged as soon as a worker takes it up.`);
  if (verdict.refusal) return notice("bad", `Your ${NOUNS[action]} did not count. ${verdict.refusal}`);
  return notice("good", `Your ${NOUNS[action]} counted.`);
}

export function decisionPanel(runId, refresh) {
  let shown, acknowledged, queued, sending = false;
  const standing = el("div");
  const changed = el("div", { role: "alert" });
  const outcome = el("div", { role: "status", tabindex: -1 });
  const comment = el("textarea", { id: "comment", rows: 3, maxlength: 2000 });
  const approve = el("button", { type: "button", class: "primary", click: () => send("approve") }, "Approve");
  const reject = el("button", { type: "button", class: "danger", click: () => send("reject") }, "Reject");
  const form = el("div", {}, changed, field("Comment", comment), el("div", { class: "actions" }, approve, reject));

  async function send(action) {
    if (sending) return;
    if (action === "reject" && !comment.value.trim()) {
      put(outcome, notice("warn", "Rejecting ends the run. Say why in the comment."));
      return comment.focus();
    }
    sending = true;
    put(outcome, muted("Sending…"));
    const earlier = new Set(shown.decisions.map((each) => each.at));
    try {
      const verdict = await decide(runId, action, acknowledged, comment.value);
      queued = verdict ? null : { action, earlier };
      put(outcome, outcomeOf(action, verdict));
      if (!verdict?.refusal) comment.value = "";
    } catch (error) {
      put(outcome, notice("bad", error.message));
    }
    sending = false;
    outcome.focus();
    refresh();
  }

  // A plan that changes under the reader's eyes must not inherit the click meant for the old one.
  function guard() {
    const isNew = Boolean(shown.digest) && acknowledged !== shown.digest;
    approve.disabled = reject.disabled = isNew;
    const accept = () => {
      acknowledged = shown.digest;
      guard();
      comment.focus();
    };
    if (!isNew) put(changed);
    else if (!changed.firstChild) {
      put(changed, notice("warn", "The plan changed while this page was open. ", el("button", { type: "button", click: accept }, "I have read the new plan")));
    }
  }

  function update(run) {
    shown = run;
    acknowledged ??= run.digest;
    guard();
    form.hidden = run.ended || !run.digest;
    approve.hidden = run.approved;
    put(standing,
      run.digest ? el("p", {}, "Plan ", el("code", { title: run.digest }, run.digest.slice(0, 12)), run.approved && " is approved.") : !run.ended && muted("There is no plan to answer yet."),
      run.ended ? muted("The run has ended.") : [
        run.still_needed.length > 0 && muted(`Still needed: ${run.still_needed.join("; ")}.`),
        muted("An answer holds for this plan only. The run expires ", when(run.expires_at), "."),
      ]);
    const verdict = queued && run.decisions.find((each) => each.mine && each.action === queued.action && !queued.earlier.has(each.at));
    if (verdict) {
      put(outcome, outcomeOf(queued.action, verdict));
      queued = null;
    }
  }

  return { element: card("Your decision", null, standing, form, outcome), update };
}
