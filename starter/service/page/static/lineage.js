// Who is downstream: one filter over a map and its twin, a list.

import { el, outsideLink, put } from "./dom.js";
import { lineageMap } from "./lineage-map.js";
import { badge, card, count, facts, muted, notice, paged } from "./parts.js";

const [DRAWN_AT_FIRST, LEADING_AT_FIRST] = [10, 6];
const PRECISIONS = {
  column: "DataHub traces the column all the way here",
  endpoint: "DataHub traces the column here, with a gap on the way",
  dataset: "DataHub links only the table, so the column may or may not be used",
};
const NOT_JUDGED = "“Not judged” means that tidegate did not check the asset's own code. It does not mean safe.";

const heading = (asset) =>
  el("div", { class: "line" },
    el("span", {},
      el("strong", {}, outsideLink(asset.url, asset.name)), " ", el("span", { class: "muted" }, asset.kind)),
    badge(asset.verdict));

const describe = (asset, lineage) => [
  heading(asset),
  asset.why && muted(asset.why),
  facts([
    ["Route", asset.route.map((urn) => lineage.names[urn]).join(" → ")],
    ["Link", lineage.by_column && PRECISIONS[asset.precision]],
    ["Columns", asset.columns.join(", ")],
    ["Owners", asset.owners.join(", ") || "none in DataHub"],
  ]),
];

const legend = () =>
  el("p", { class: "legend muted" },
    Object.entries(PRECISIONS).map(([name, words]) => el("span", { class: name }, words)));

/** Every word must occur. A plural finds its singular, so that "dashboards" finds them. */
function matches(asset, query) {
  const { name, kind, platform, owners, owner_ids: ids, also_in: others } = asset;
  const text = [name, kind, platform, ...owners, ...ids, ...others].join(" ").toLowerCase();
  const isPlural = (word) => `${asset.type.toLowerCase()}s`.split(" ").at(-1) === word;
  return query.toLowerCase().split(/\s+/).every((word) => text.includes(word) || isPlural(word));
}

/** Dashboards and ML lead, but leave room for the worst of the rest. */
function drawnAtFirst(assets) {
  const [leading, others] = [true, false].map((leads) => assets.filter((asset) => asset.leads === leads));
  const room = Math.max(LEADING_AT_FIRST, DRAWN_AT_FIRST - others.length);
  return [...leading.slice(0, room), ...others].slice(0, DRAWN_AT_FIRST);
}

function tally(assets, field) {
  const counts = new Map();
  assets.forEach((asset) => counts.set(asset[field], (counts.get(asset[field]) ?? 0) + 1));
  return [...counts];
}

export function lineageCard(lineage) {
  if (!lineage) return null;
  const { assets } = lineage;
  const gaps = lineage.gaps.map((gap) => notice("warn", gap));
  if (!assets.length) return card("Lineage", null, gaps, muted("DataHub shows nothing downstream."));

  let asList = matchMedia("(max-width: 40rem)").matches, drawAll = false;
  const [types, verdicts] = [tally(assets, "type"), tally(assets, "verdict")];
  const filter = (label, counts) =>
    el("select", { "aria-label": label, change: draw },
      el("option", { value: "" }, `Every ${label.toLowerCase()}`), counts.map(([value]) => el("option", {}, value)));
  const [type, verdict] = [filter("Type", types), filter("Verdict", verdicts)];
  const search = el("input",
    { type: "search", "aria-label": "Find an asset", placeholder: "Name, type, platform or owner", input: draw });
  const switches = ["Map", "List"].map((label, index) =>
    el("button", { type: "button", click: () => { asList = index === 1; draw(); } }, label));
  const status = el("span", { class: "muted", role: "status" });
  const all = el("button", { type: "button", class: "more", click: () => { drawAll = !drawAll; draw(); } });
  const view = el("div");

  function drawMap(drawn) {
    const picked = el("div", { class: "picked" });
    const leading = drawn.filter((asset) => asset.leads).slice(0, LEADING_AT_FIRST);
    function show(asset) {
      put(picked, describe(asset, lineage));
      picked.scrollIntoView({ block: "nearest" });
    }
    put(view, el("div", { class: "leading" }, leading.map(heading)),
      lineageMap(lineage, drawn, show), picked, lineage.by_column && legend());
  }

  function draw() {
    const found = assets.filter((asset) =>
      ["", asset.type].includes(type.value) && ["", asset.verdict].includes(verdict.value)
      && matches(asset, search.value));
    const drawn = asList || drawAll ? found : drawnAtFirst(found);
    if (!found.length) put(view, muted("No asset matches."));
    else if (asList) put(view, paged(found, (asset) => describe(asset, lineage), 10));
    else drawMap(drawn);
    const shown = asList ? found.length : view.querySelectorAll("button.node").length;
    switches.forEach((button, index) => button.setAttribute("aria-pressed", asList === (index === 1)));
    status.textContent = `${shown < assets.length ? `${shown} of ` : ""}${count(assets.length, "asset")}`;
    all.hidden = asList || found.length <= DRAWN_AT_FIRST;
    all.textContent = drawAll ? "Draw fewer" : `Draw all ${found.length}`;
  }

  draw();
  const badges = verdicts.map(([word, number]) => badge(word, `${word}: ${number}`));
  return card("Lineage", el("span", { class: "badges" }, badges),
    gaps,
    el("p", {}, `Downstream: ${types.map(([name, number]) => count(number, name)).join(", ")}.`),
    assets.some((asset) => asset.verdict === "not judged") && muted(NOT_JUDGED),
    el("div", { class: "toolbar" }, search, type, verdict,
      el("div", { class: "switch", role: "group", "aria-label": "View" }, switches)),
    view, el("div", { class: "line" }, status, all));
}
