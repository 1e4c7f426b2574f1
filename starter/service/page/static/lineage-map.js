// Routes drawn as a tree, from the dataset on the left to its consumers on the right.

import { el, svg } from "./dom.js";
import { toneOf } from "./parts.js";

const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN, TAIL, LETTERS] = [196, 42, 244, 50, 12, 64, 24];

/** A long name loses its database and schema before any of its own letters. */
function clip(name) {
  const parts = name.split(".");
  while (parts.length > 1 && parts.join(".").length > LETTERS) parts.shift();
  const rest = parts.join(".");
  return rest.length > LETTERS ? `${rest.slice(0, LETTERS - 1)}…` : rest;
}

/** How many assets that are not drawn lie behind each one that is. */
function countUndrawn(lineage, nodes) {
  const counts = new Map(nodes.map((node) => [node.urn, 0]));
  for (const { urn, route } of lineage.assets) {
    const nearest = route.findLast((step) => counts.has(step));
    if (nearest !== urn) counts.set(nearest, counts.get(nearest) + 1);
  }
  return counts;
}

/** Each asset once, under the first route that reaches it, and level with its first child. */
function layOut(lineage, assets) {
  const root = { urn: lineage.root, children: [] };
  const nodes = new Map([[root.urn, root]]);
  for (const { route } of assets) {
    let parent = root;
    for (const urn of route.slice(1)) {
      if (!nodes.has(urn)) {
        nodes.set(urn, { urn, parent, children: [] });
        parent.children.push(nodes.get(urn));
      }
      parent = nodes.get(urn);
    }
  }
  let rows = 0;
  (function place(node, depth) {
    Object.assign(node, { x: MARGIN + depth * COLUMN, y: MARGIN + rows * ROW });
    if (!node.children.length) rows += 1;
    node.children.forEach((child) => place(child, depth + 1));
  })(root, 0);
  return [...nodes.values()];
}

function edge({ parent, x, y }, precision) {
  const [bend, from, to] = [x - (COLUMN - WIDTH) / 2 - 10, parent.y + HEIGHT / 2, y + HEIGHT / 2];
  // Siblings share a trunk, so only the last stretch can show one route's precision.
  return svg("g", { class: "edge" },
    svg("path", { class: "trunk", d: `M${parent.x + WIDTH} ${from}H${bend}V${to}` }),
    svg("path", { class: precision, d: `M${bend} ${to}H${x}` }));
}

export function lineageMap(lineage, assets, onPick) {
  const known = new Map(lineage.assets.map((asset) => [asset.urn, asset]));
  const nodes = layOut(lineage, assets);
  const undrawn = countUndrawn(lineage, nodes);

  function pick(node) {
    nodes.forEach((each) => each.box.classList.remove("on-route"));
    for (let step = node; step; step = step.parent) step.box.classList.add("on-route");
    onPick(known.get(node.urn));
  }

  for (const node of nodes) {
    const asset = node.parent && known.get(node.urn);
    const name = lineage.names[node.urn];
    const says = asset ? `${asset.verdict} · ${asset.precision} level` : node.parent ? "on the route" : "this dataset";
    node.edge = node.parent && edge(node, asset?.precision);
    node.box = svg("g", { class: `node ${asset ? toneOf(asset.verdict) : node.parent ? "plain" : "root"}`, transform: `translate(${node.x} ${node.y})`, click: asset ? () => pick(node) : null },
      svg("title", {}, asset ? `${name} (${asset.platform})` : name),
      svg("rect", { width: WIDTH, height: HEIGHT, rx: 7 }),
      svg("text", { x: 10, y: 18 }, clip(name)),
      svg("text", { x: 10, y: 33, class: "says" }, says),
      undrawn.get(node.urn) > 0 && !node.children.length && svg("text", { x: WIDTH + 8, y: 25, class: "says" }, `+${undrawn.get(node.urn)} more`));
  }
  const extent = (axis) => Math.max(...nodes.map((node) => node[axis])) + MARGIN;
  return el("div", { class: "map", tabindex: 0, role: "img", "aria-label": "Lineage map. The List view holds the same assets as text." },
    svg("svg", { width: extent("x") + WIDTH + TAIL, height: extent("y") + HEIGHT }, nodes.map((node) => node.edge), nodes.map((node) => node.box)));
}
