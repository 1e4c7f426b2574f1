// Routes drawn as a tree that fits its frame: left to right where there is room, else indented.

import { el } from "./dom.js";
import { toneOf } from "./parts.js";

const [NARROWEST_COLUMN, WIDEST_COLUMN, NARROWEST_BOX, WIDEST_INDENT] = [124, 260, 170, 24];

/** A table's name loses its database and schema, which the tooltip and the details keep. */
const brief = (name, isTable) => (isTable && !name.includes(" ") ? name.split(".").at(-1) : name);

/** Each asset once, under the first route that reaches it. A burst has several roots. */
function treeOf(assets) {
  const top = { depth: -1, children: [] };
  const nodes = new Map();
  for (const { route } of assets) {
    let parent = top;
    for (const urn of route) {
      if (!nodes.has(urn)) {
        nodes.set(urn, { urn, parent, depth: parent.depth + 1, children: [], undrawn: 0 });
        parent.children.push(nodes.get(urn));
      }
      parent = nodes.get(urn);
    }
  }
  return { roots: top.children, nodes };
}

function countUndrawn(assets, nodes) {
  for (const { urn, route } of assets) {
    const nearest = nodes.get(route.findLast((step) => nodes.has(step)));
    if (nearest && !nodes.has(urn)) nearest.undrawn += 1;
  }
}

function fit(map, width, levels) {
  map.classList.toggle("indented", width / levels < NARROWEST_COLUMN);
  map.style.setProperty("--column", `${Math.min(WIDEST_COLUMN, Math.floor(width / levels))}px`);
  map.style.setProperty("--indent", `${Math.max(0, Math.min(WIDEST_INDENT, (width - NARROWEST_BOX) / levels))}px`);
}

export function lineageMap(lineage, assets, onPick) {
  const known = new Map(lineage.assets.map((asset) => [asset.urn, asset]));
  const { roots, nodes } = treeOf(assets);
  countUndrawn(lineage.assets, nodes);

  function pick(node) {
    nodes.forEach((each) => each.box.classList.remove("on-route"));
    for (let step = node; step.box; step = step.parent) step.box.classList.add("on-route");
    onPick(known.get(node.urn));
  }

  function branch(node) {
    const asset = node.depth > 0 && known.get(node.urn);
    const name = lineage.names[node.urn];
    const classes = ["node", node.depth ? toneOf(asset?.verdict) : "root", asset?.leads && "leads"];
    const behaviour = asset ? { type: "button", click: () => pick(node) } : {};
    node.box = el(asset ? "button" : "div", { class: classes.filter(Boolean).join(" "), title: name, ...behaviour },
      el("strong", {}, brief(name, node.urn.startsWith("urn:li:dataset:"))),
      el("span", {}, lineage.kinds[node.urn]),
      asset && el("span", { class: "says" }, asset.verdict),
      node.undrawn > 0 && el("span", {}, `+${node.undrawn} not drawn`));
    return el("li", { class: asset ? asset.precision : null },
      node.box, node.children.length > 0 && el("ul", {}, node.children.map(branch)));
  }

  const map = el("div", { class: "map", role: "group", "aria-label": "Lineage map" }, el("ul", {}, roots.map(branch)));
  const levels = 1 + [...nodes.values()].reduce((deepest, node) => Math.max(deepest, node.depth), 0);
  new ResizeObserver(([{ contentRect }]) => fit(map, contentRect.width, levels)).observe(map);
  return map;
}
