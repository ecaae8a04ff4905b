// The map's data, what the reader has chosen, and sums over edges.
/* global byId, counted, STROKES */
/* exported data, state, hints, SIDES, sumsOf, gather, byWeight, visibleEdges, searchWords, isFiltered, matchesSearch,
   chosenEdges, flowsCommand, membersNote */
"use strict";

const data = JSON.parse(byId("data").textContent);
const hints = new Map(Object.entries(data.hints));

const SIDES = {
  sandbox: {nodes: data.sandboxes, groups: data.sandboxGroups, one: "sandbox", many: "sandboxes"},
  peer: {nodes: data.peers, groups: data.peerGroups, one: "name", many: "names"},
};

for (const edge of data.edges) {
  edge.stroke = edge.verdict === "allow" && edge.credentials ? "credential" : edge.verdict;
}

const state = {
  query: "",
  strokes: new Set(STROKES.keys()),
  opened: new Map(), // for each open group, how many members are shown
  trail: [], // each step has a label, and a test that narrows the edges of the step before
};

// A folded node stands for a number that is not known.
function membersNote(side, members) {
  const {nodes, one, many} = SIDES[side];
  const named = members.filter((member) => !nodes[member].folded).length;
  if (named === members.length) return counted(named, one, many);
  return named > 0 ? `over ${counted(named, one, many)}` : `many ${many}`;
}

function addVolume(sum, edge) {
  sum.records += edge.records;
  sum.count += edge.count;
  sum.bytesOut += edge.bytesOut;
  sum.bytesIn += edge.bytesIn;
}

function addTallies(sums, tallies) {
  for (const name in tallies) sums.set(name, (sums.get(name) || 0) + tallies[name]);
}

function sumsOf(edges) {
  const sums = {credentials: new Map(), reasons: new Map(), first: "", last: ""};
  for (const name of ["all", "allow", "would-deny", "deny"]) sums[name] = {records: 0, count: 0, bytesOut: 0, bytesIn: 0};
  for (const edge of edges) {
    addVolume(sums.all, edge);
    addVolume(sums[edge.verdict], edge);
    addTallies(sums.credentials, edge.credentials);
    addTallies(sums.reasons, edge.reasons);
    if (edge.first && (!sums.first || edge.first < sums.first)) sums.first = edge.first;
    if (edge.last > sums.last) sums.last = edge.last;
  }
  return sums;
}

function gather(items, keyOf) {
  const lists = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!lists.has(key)) lists.set(key, []);
    lists.get(key).push(item);
  }
  return lists;
}

// Denials first, then by what left.
function byWeight({sums: a}, {sums: b}) {
  return b.deny.count - a.deny.count || b["would-deny"].count - a["would-deny"].count ||
    b.all.bytesOut - a.all.bytesOut || b.all.count - a.all.count;
}

const searchWords = () => state.query.toLowerCase().split(/\s+/).filter(Boolean);
const isFiltered = () => searchWords().length > 0 || state.strokes.size < STROKES.size;

function textOf(item) {
  if (item.text === undefined) {
    const words = item.samples ? [
      textOf(data.sandboxes[item.sandbox]), data.peers[item.peer].label, data.peers[item.peer].inbound && "inbound",
      Object.keys(item.reasons || {}), Object.keys(item.credentials || {}),
      item.samples.flatMap((sample) => [sample.sandbox, sample.destination, sample.request, sample.process, sample.rule]),
    ] : [item.label, item.policy, item.node, item.runId];
    item.text = words.flat().filter(Boolean).join("\n").toLowerCase();
  }
  return item.text;
}

// For an edge or a sandbox.
const matchesSearch = (item, words) => words.every((word) => textOf(item).includes(word));

function visibleEdges() {
  const words = searchWords();
  return data.edges.filter((edge) => state.strokes.has(edge.stroke) && matchesSearch(edge, words));
}

const chosenEdges = (edges) => edges.filter((edge) => state.trail.every((step) => step.test(edge)));

// A name is put in the command only if it is plain, and so whole and harmless. Else the command lists more.
function flowsCommand(edge) {
  const sandbox = data.sandboxes[edge.sandbox];
  const {host = ""} = data.peers[edge.peer];
  const isPlain = (value) => value && /^\w[\w.:/-]*$/.test(value) && !value.includes("...");
  // Another node may have the same ID, and another run the same name.
  const namesakes = data.sandboxes.filter((other) => other.label === sandbox.label).length;
  const narrowed = new Map([
    ["--namespace", sandbox.folded && sandbox.namespace],
    ["--sandbox", namesakes === 1 && isPlain(sandbox.label) ? sandbox.label : sandbox.id],
    ["--host", /^([a-z\d_.-]*[a-z\d]|[\da-f]*:[\da-f]*:[\da-f:]+)$/.test(host) && host], ["--verdict", edge.verdict],
  ].filter(([, value]) => isPlain(value)));
  const logs = data.choices.filter(([flag]) => flag === "--from").map(([, log]) => log);
  const kept = data.choices.filter(([flag]) => flag !== "--from" && !narrowed.has(flag));
  return ["postern flows", logs.length > 0 ? ["--from", logs] : [], kept, [...narrowed]].flat(2).join(" ");
}
