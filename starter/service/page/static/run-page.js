// One run, kept current by its stream of events.

import { actionsPanel } from "./actions.js";
import { follow, loadRun } from "./api.js";
import { auditCard, decisionsCard } from "./history.js";
import { choicesPanel } from "./choices.js";
import { decisionPanel } from "./decision.js";
import { diffCard } from "./diff.js";
import { el, put } from "./dom.js";
import { checksCard, findingsCard, obligationsCard, riskCard } from "./evidence.js";
import { lineageCard } from "./lineage.js";
import { linksCard, overviewCard, progress, title } from "./overview.js";
import { notice, region } from "./parts.js";
import { receiptsCard } from "./receipts.js";
import { relatedCard } from "./related.js";
import { standingCard } from "./standing.js";

// Not every change of state is an event, so the page also looks by itself.
const [WORKING_MS, WAITING_MS] = [2000, 15000];

const only = (...names) => (run) => Object.fromEntries(names.map((name) => [name, run[name]]));

export async function showRun(main, runId) {
  const first = await loadRun(runId);
  const trouble = el("div", { role: "status" });
  const jump = el("a", { class: "jump", href: "#decision" }, "Go to your decision");
  const actions = actionsPanel(runId, refresh);
  const standing = region(
    (run) => only("state", "trouble", "happened", "now", "next", "forms", "barred")({ ...run.actions, ...run }),
    (run) => standingCard(run, actions.buttonFor));
  standing.element.setAttribute("aria-live", "polite");
  const top = [
    region(only("id", "kind", "title", "state", "trouble", "assessment", "shadow", "requested_by", "started_at"),
      title),
    region(only("state", "ended", "notes"), progress),
  ];
  const side = [
    decisionPanel(runId, refresh),
    region((run) => run.decisions, decisionsCard),
    region((run) => run.links, linksCard),
    region((run) => run.related, relatedCard),
  ];
  const body = [
    standing, // beside the decision and not above it, so that its changes move no button
    actions,
    region((run) => run.receipts, receiptsCard),
    region((run) => run.rows, overviewCard),
    region(only("files", "branches"), diffCard),
    choicesPanel(runId, refresh),
    region((run) => run.findings, findingsCard),
    region((run) => run.obligations, obligationsCard),
    region((run) => run.lineage, lineageCard),
    region((run) => run.assessment, riskCard),
    region((run) => run.checks, checksCard),
    region((run) => run.audit, auditCard),
  ];
  let loading = false, outdated = false, nextLook;

  function lookAgainIn(delay) {
    clearTimeout(nextLook);
    nextLook = setTimeout(() => (document.hidden ? lookAgainIn(delay) : refresh()), delay);
  }

  function draw(run) {
    document.title = `${run.title} · tidegate`;
    jump.hidden = run.ended;
    // The forms come first, since the next steps point at them.
    new Set([actions, ...top, ...side, ...body]).forEach((part) => part.update(run));
    if (!run.ended) lookAgainIn(run.state === "waiting" ? WAITING_MS : WORKING_MS);
  }

  // Events come in bursts. One request at a time keeps the answers in order.
  async function refresh() {
    outdated = true;
    if (loading) return;
    loading = true;
    try {
      while (outdated) {
        outdated = false;
        draw(await loadRun(runId));
      }
      put(trouble);
    } catch (error) {
      put(trouble, notice("warn", `This page may be out of date. ${error.message}`));
      lookAgainIn(WAITING_MS);
    } finally {
      loading = false;
    }
  }

  const elements = (parts) => parts.map((part) => part.element);
  put(main, elements(top), trouble, jump,
    el("div", { class: "columns" }, el("div", {}, elements(body)),
      el("aside", { id: "decision", "aria-label": "Decision and links" }, elements(side))));
  draw(first);
  if (!first.ended) follow(runId, refresh);
}
