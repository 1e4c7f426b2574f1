// Who is downstream: one filter over a map and its twin, a list.

import { el, outsideLink, put } from "./dom.js";
import { lineageMap } from "./lineage-map.js";
import { badge, card, count, facts, muted, notice, paged } from "./parts.js";

const DRAWN_AT_FIRST = 16;
const PRECISIONS = {
  column: "column: every step is a declared column edge",
  endpoint: "endpoint: the column is known at the end, but a step has no mapping",
  dataset: "dataset: only table lineage reaches it",
};

const describe = (asset, names) => [
  el("div", { class: "line" }, el("strong", {}, outsideLink(asset.url, asset.name)), badge(asset.verdict)),
  asset.why && muted(asset.why),
  facts([
    ["Route", asset.route.map((urn) => names[urn]).join(" → ")],
    ["Precision", PRECISIONS[asset.precision]],
    ["Columns", asset.columns.join(", ")],
    ["Owners", asset.owners.join(", ") || "nobody"],
  ]),
];

const legend = () =>
  el("p", { class: "legend muted" }, "Precision:", Object.entries(PRECISIONS).map(([name, title]) => el("span", { class: name, title }, name)));

export function lineageCard(lineage) {
  if (!lineage) return null;
  const { assets } = lineage;
  const gaps = lineage.gaps.map((gap) => notice("warn", gap));
  if (!assets.length) return card("Lineage", null, gaps, muted("DataHub shows nothing downstream."));

  let asList = matchMedia("(max-width: 40rem)").matches, drawAll = false;
  const tally = (verdict) => assets.filter((asset) => asset.verdict === verdict).length;
  const verdicts = [...new Set(assets.map((asset) => asset.verdict))];
  const search = el("input", { type: "search", "aria-label": "Find an asset", placeholder: "Find an asset or owner", input: draw });
  const only = el("select", { "aria-label": "Verdict", change: draw },
    el("option", { value: "" }, "Every verdict"), verdicts.map((verdict) => el("option", {}, verdict)));
  const switches = ["Map", "List"].map((label, index) =>
    el("button", { type: "button", click: () => { asList = index === 1; draw(); } }, label));
  const status = el("span", { class: "muted", role: "status" });
  const all = el("button", { type: "button", class: "more", click: () => { drawAll = !drawAll; draw(); } });
  const view = el("div");

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const found = assets.filter((asset) =>
      (!only.value || asset.verdict === only.value) && [asset.name, asset.platform, ...asset.owners].join(" ").toLowerCase().includes(wanted));
    const drawn = asList || drawAll ? found : found.slice(0, DRAWN_AT_FIRST);
    const picked = el("div", { class: "picked" });
    switches.forEach((button, index) => button.setAttribute("aria-pressed", asList === (index === 1)));
    status.textContent = `${drawn.length < assets.length ? `${drawn.length} of ` : ""}${count(assets.length, "asset")}, worst first`;
    all.hidden = asList || found.length <= DRAWN_AT_FIRST;
    all.textContent = drawAll ? `Draw the worst ${DRAWN_AT_FIRST}` : `Draw all ${found.length}`;
    if (!found.length) put(view, muted("No asset matches."));
    else if (asList) put(view, paged(found, (asset) => describe(asset, lineage.names), 10));
    else put(view, lineageMap(lineage, drawn, (asset) => put(picked, describe(asset, lineage.names))), legend(), picked);
  }

  draw();
  return card("Lineage", el("span", { class: "badges" }, verdicts.map((verdict) => badge(verdict, `${verdict}: ${tally(verdict)}`))),
    gaps,
    el("div", { class: "toolbar" }, search, only, el("div", { class: "switch", role: "group", "aria-label": "View" }, switches)),
    view, el("div", { class: "line" }, status, all));
}
