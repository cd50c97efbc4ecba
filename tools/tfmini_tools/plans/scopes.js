// Folds a list of nodes into a tree of name scopes, no level of which is too wide to read.
// An item is a leaf {id, label, node} or a scope {id, label, children}. Each has its `leaves`.
"use strict";

const WIDEST = 24;

function buildScopes(nodes, pathOf) {
  const root = { nodes: [], inner: new Map() };
  for (const node of nodes) {
    let scope = root;
    for (const part of pathOf(node)) {
      if (!scope.inner.has(part)) scope.inner.set(part, { nodes: [], inner: new Map() });
      scope = scope.inner.get(part);
    }
    scope.nodes.push(node);
  }
  return scopeOf("", "", childrenOf(root, ""));
}

function scopeOf(id, label, children) {
  const scope = { id, label, children, leaves: children.flatMap((child) => child.leaves) };
  for (const child of children) child.parent = scope;
  return scope;
}

function childrenOf(scope, id) {
  const own = id.slice(id.lastIndexOf("/") + 1);
  const leaves = scope.nodes.map((node) => ({ id: `${id}:`, label: own, node, leaves: [node] }));
  const inner = [...scope.inner].map(([part, each]) => {
    const children = childrenOf(each, `${id}/${part}`);
    if (children.length > 1) return scopeOf(`${id}/${part}`, part, children);
    const [only] = children; // a scope that holds one thing is that thing
    if (!each.nodes.length) only.label = `${part}/${only.label}`;
    return only;
  });
  return narrowed([...leaves, ...inner], id);
}

// Gathers layer, layer_1, layer_2... into a series, and then cuts what is still long into runs.
function narrowed(items, id) {
  if (items.length <= WIDEST) return items;
  const series = new Map();
  for (const item of items) {
    const stem = item.label.split("/")[0].replace(/_?\d+$/, "");
    if (!series.has(stem)) series.set(stem, []);
    series.get(stem).push(item);
  }
  if (series.size === 1) return inRuns(items, id);
  const gathered = [...series].flatMap(([stem, members]) => {
    const key = `${id}/${stem}*`;
    return members.length < 4 ? members : [scopeOf(key, `${stem}*`, inRuns(members, key))];
  });
  return inRuns(gathered, id);
}

function inRuns(items, id) {
  if (items.length <= WIDEST) return items;
  const length = Math.ceil(items.length / (WIDEST / 2));
  const runs = [];
  for (let start = 0; start < items.length; start += length) {
    const [run, key] = [items.slice(start, start + length), `${id}[${start}]`];
    const label = `${run[0].label} … ${run.at(-1).label}`;
    runs.push(run.length === 1 ? run[0] : scopeOf(key, label, inRuns(run, key)));
  }
  return runs;
}

// The boxes to draw, and the open scopes that frame them.
function visibleItems(root, isOpen) {
  const [boxes, frames, pending] = [[], [], [...root.children]];
  for (const item of pending) {
    const opens = item.children && isOpen(item);
    (opens ? frames : boxes).push(item);
    if (opens) pending.push(...item.children);
  }
  return { boxes, frames };
}
