// Sends an answer and says what became of it. One that is queued is followed across reloads.

import { post } from "./api.js";
import { el, put } from "./dom.js";
import { recall, remember } from "./memory.js";
import { bullets, muted, notice } from "./parts.js";

// For each action: what it is called, and the name under which the run judges it, if it does.
const ANSWERS = {
  approve: ["approval", "approve"], reject: ["rejection", "reject"], command: ["approval", "approve"],
  waive: ["waiver", "waive"], override: ["override", "override"], stand_in: ["override", "override"],
  choose: ["choice", "choose"], attest: ["confirmation", "attest"], evidence: ["upload", "evidence"],
  receipt: ["receipt"], retry: ["retry"], cancel: ["cancellation"],
};

const judgedIn = (run) => run.actions?.judged ?? run.decisions.filter((each) => each.mine);

const remarks = (answer) => (answer.receipts ?? []).flatMap((report) =>
  report.remarks.filter((each) => each.ruling !== "accepted").map((each) => `${each.test}: ${each.reason}`));

function told(action, answer) {
  if (!ANSWERS[action]) {
    const isPassedOn = answer.run_id && action !== "replay";
    return isPassedOn ? notice("good", "The run has been told.") : notice("warn", answer.summary);
  }
  const [noun] = ANSWERS[action];
  if (answer.refusal) return notice("bad", `Your ${noun} did not count. ${answer.refusal}`);
  if (answer.result === "queued") return notice("busy", `Your ${noun} is queued. It is judged as soon as possible.`);
  if (answer.result === "not_counted") {
    return [notice("warn", "Not every test counted as a pass."), bullets(remarks(answer))];
  }
  if (action === "command") return notice("good", "The command will run once.");
  // The decision card says that an approval counts, and only for as long as it does.
  return action !== "approve" && notice("good", `Your ${noun} counted.`);
}

export function outcomeLine(runId, place, refresh) {
  const element = el("div", { role: "status", tabindex: -1 });
  const key = `${runId} queued ${place}`;
  let shown, saidOf, queued = recall(key), sending = false;

  function say(action, answer) {
    put(element, told(action, answer));
    saidOf = answer.refusal || answer.result === "queued" ? null : shown?.digest;
    if (answer.result !== "queued") queued = null;
    remember(key, queued);
  }

  /** Whether the run took the answer, or may yet. `body` is a function, so that its faults are shown too. */
  async function send(action, path, body) {
    if (sending) return false;
    sending = true;
    put(element, muted("Sending…"));
    const before = { action, earlier: judgedIn(shown).map((each) => each.at), heard: shown.actions?.heard };
    try {
      const answer = await post(path, await body());
      const movesOn = answer.run_id && (answer.run_id !== runId || action === "replay") && !answer.refusal;
      if (movesOn) location.assign(`/runs/${encodeURIComponent(answer.run_id)}`);
      queued = movesOn ? null : before;
      say(action, answer);
      return !answer.refusal && answer.result !== "not_counted";
    } catch (error) {
      put(element, notice("bad", error.message));
      return false;
    } finally {
      sending = false;
      element.focus();
      refresh();
    }
  }

  function settle(run) {
    const judgedAs = ANSWERS[queued.action][1];
    const verdict = judgedIn(run).find((each) => each.action === judgedAs && !queued.earlier.includes(each.at));
    const wasTakenUp = verdict || (!judgedAs && (run.ended || run.actions?.heard !== queued.heard));
    // Only an accepted upload's tests show whether it counts, and the rest have no verdict.
    if (wasTakenUp && !verdict?.refusal && (!judgedAs || judgedAs === "evidence")) {
      remember(key, (queued = null));
      put(element);
    } else if (verdict || run.ended) say(queued.action, verdict ?? { refusal: "The run ended first." });
  }

  function update(run) {
    shown = run;
    if (sending) return;
    if (saidOf && saidOf !== run.digest && !run.ended) put(element);
    if (queued) settle(run);
  }

  if (queued) put(element, told(queued.action, { result: "queued" }));
  return { element, send, update, warn: (text) => put(element, notice("warn", text)) };
}
