// The two columns of rows, and the lines between them.
/* global byId, element, shape, button, face, counted, inUnits, dashes, STROKES, data, state, SIDES, sumsOf, gather,
   byWeight, searchWords, isFiltered, matchesSearch, chosenEdges, membersNote, choose, render */
/* exported drawDiagram, drawLines, showChoice */
"use strict";

const MEMBERS_AT_FIRST = 8;
const MEMBERS_MORE = 25;
const FEW_MATCHES = 12;
const SECTIONS = new Map([["deny", "Denied"], ["would-deny", "Would be denied"], ["allow", "Reached"], ["inbound", "Inbound callers"]]);

// What is on the screen. `sandbox` and `peer` list only the rows that lines end at.
const drawn = {edges: [], sandbox: [], peer: [], lines: [], rows: []};

function rowOf(side, key, label, members, edgesOf) {
  const edges = members.flatMap((member) => edgesOf.get(member) || []);
  const sums = sumsOf(edges);
  if (members.length > 1) return {side, members, edges, sums, key, label, note: membersNote(side, members)};
  const note = side === "peer" && sums.allow.records === 0 ? [...sums.reasons.keys()].join(", ") : "";
  return {side, members, edges, sums, key: `${side}-${members[0]}`, label: SIDES[side].nodes[members[0]].label, note};
}

// One row for each group with something to show. A search that leaves few names shows each.
function topRows(side, edges) {
  const edgesOf = gather(edges, (edge) => edge[side]);
  const words = searchWords();
  const showsIdle = side === "sandbox" && state.strokes.size === STROKES.size;
  const isShown = (member) => edgesOf.has(member) || (showsIdle && matchesSearch(data.sandboxes[member], words));
  let groups = SIDES[side].groups.map((group, at) => ({...group, at, members: group.members.filter(isShown)}));
  const members = groups.flatMap((group) => group.members);
  if (isFiltered() && members.length <= FEW_MATCHES) groups = members.map((member) => ({members: [member]}));
  return groups.filter((group) => group.members.length > 0)
    .map((group) => ({...rowOf(side, `${side}-group-${group.at}`, group.label, group.members, edgesOf), edgesOf, rest: group.rest}));
}

function sectionOf(row) {
  if (data.peers[row.members[0]].inbound) return "inbound";
  return ["allow", "would-deny", "deny"].find((verdict) => row.sums[verdict].records > 0);
}

function rowOfMember(rows) {
  const places = new Map();
  rows.forEach((row, at) => row.members.forEach((member) => places.set(member, at)));
  return places;
}

// Within its section, a peer goes level with its sandboxes, so that few lines cross.
function orderPeers(peers, sandboxes) {
  const places = rowOfMember(sandboxes);
  for (const row of peers) {
    const levels = [...new Set(row.edges.map((edge) => places.get(edge.sandbox)))];
    row.level = row.rest ? sandboxes.length : levels.reduce((sum, level) => sum + level, 0) / levels.length;
  }
  return peers.sort((a, b) => a.level - b.level);
}

function setOpened(key, count, focusKey) {
  if (count > 0) state.opened.set(key, count);
  else state.opened.delete(key);
  render(focusKey);
}

function stepFor(row) {
  const members = new Set(row.members);
  return {label: row.label, key: row.key, [row.side]: row.members, test: (edge) => members.has(edge[row.side])};
}

function rowElement(row, kind, action, toggle) {
  const refused = ["deny", "would-deny"].find((verdict) => row.sums[verdict].records > 0) || "";
  row.node = element("div", {class: `row ${kind} ${refused}`}, toggle,
    face(row, action || ((event) => choose([stepFor(row)], event)), {"data-key": row.key}));
  row.node.addEventListener("pointerenter", () => light(row));
  row.node.addEventListener("pointerleave", () => light(null));
  row.node.addEventListener("focusin", () => light(row));
  row.node.addEventListener("focusout", () => light(null));
  drawn.rows.push(row);
  if (kind !== "opened") drawn[row.side].push(row);
  return row.node;
}

// An open group hands its lines to its members. Those that are not yet shown share one row.
function groupElements(row) {
  if (row.members.length === 1) return [rowElement(row, "")];
  const count = state.opened.get(row.key) || 0;
  const toggle = button({class: "toggle", "aria-expanded": count > 0, "aria-label": `Members of ${row.label}`},
    () => setOpened(row.key, count > 0 ? 0 : MEMBERS_AT_FIRST, row.key));
  if (count === 0) return [rowElement(row, "", null, toggle)];
  const members = row.members.map((member) => rowOf(row.side, "", "", [member], row.edgesOf)).sort(byWeight);
  const rest = members.length > count + 1 ? members.splice(count) : [];
  const elements = [rowElement(row, "opened", null, toggle), ...members.map((member) => rowElement(member, "member"))];
  if (rest.length === 0) return elements;
  const more = rowOf(row.side, `${row.key}-more`, "Show more", rest.map((member) => member.members[0]), row.edgesOf);
  return [...elements, rowElement(more, "member more", () => setOpened(row.key, count + MEMBERS_MORE, rest[0].key))];
}

// The shorter column spreads out, so that its lines are less steep.
const spaced = (row) => [...groupElements(row), element("div", {class: "gap"})];

function linesOf(edges) {
  const from = rowOfMember(drawn.sandbox);
  const to = rowOfMember(drawn.peer);
  const order = [...STROKES.keys()];
  const lines = [...gather(edges, (edge) => `${from.get(edge.sandbox)} ${to.get(edge.peer)} ${edge.stroke}`).values()]
    .map((list) => {
      const {all} = sumsOf(list);
      const {stroke, sandbox, peer} = list[0];
      // A denial moves no bytes, so its line is as wide as its count.
      const amount = stroke === "deny" ? all.count : all.bytesOut + all.bytesIn;
      return {edges: list, stroke, all, amount, sandbox: drawn.sandbox[from.get(sandbox)], peer: drawn.peer[to.get(peer)]};
    });
  const most = (denied, least) =>
    lines.reduce((top, line) => (line.stroke === "deny") === denied ? Math.max(top, line.amount) : top, least);
  const [mostDenied, mostBytes] = [most(true, 10), most(false, 1)];
  for (const line of lines) {
    line.width = line.stroke === "deny" ? 1.4 + 2.2 * Math.cbrt(line.amount / mostDenied) :
      1.2 + 5.3 * Math.cbrt(line.amount / mostBytes);
  }
  return lines.sort((a, b) => order.indexOf(a.stroke) - order.indexOf(b.stroke));
}

function drawDiagram(edges) {
  Object.assign(drawn, {edges, sandbox: [], peer: [], rows: []});
  const sandboxes = topRows("sandbox", edges);
  const sections = gather(orderPeers(topRows("peer", edges), sandboxes), sectionOf);
  byId("sandboxes").replaceChildren(
    ...(sandboxes.length > 0 ? [element("h3", {}, "Sandboxes")] : []), ...sandboxes.flatMap(spaced));
  byId("peers").replaceChildren(...[...SECTIONS].filter(([section]) => sections.has(section)).flatMap(([section, title]) =>
    [element("h3", {class: section}, title), ...sections.get(section).flatMap(spaced)]));
  drawn.lines = linesOf(edges);
  drawLines();
}

// Each stroke has a point of its own on a row's edge.
function setPorts(side, origin) {
  const linesAt = gather(drawn.lines, (line) => line[side]);
  for (const row of drawn[side]) {
    const box = row.node.getBoundingClientRect();
    const strokes = [...new Set((linesAt.get(row) || []).map((line) => line.stroke))];
    row.x = (side === "sandbox" ? box.right : box.left) - origin.left;
    row.ports = new Map(strokes.map((stroke, at) =>
      [stroke, box.top + box.height / 2 - origin.top + (at - (strokes.length - 1) / 2) * 11]));
  }
}

function lineShape(line, width) {
  const {sandbox, peer, stroke, all} = line;
  const [from, to] = [sandbox.ports.get(stroke), peer.ports.get(stroke)];
  const label = `${sandbox.label} ${sectionOf(peer) === "inbound" ? "←" : "→"} ${peer.label}`;
  line.node = shape("path", {
    class: `line ${stroke}`, "stroke-width": line.width, "stroke-dasharray": dashes(stroke, line.width),
    d: `M${sandbox.x} ${from}C${width / 2} ${from} ${width / 2 - 20} ${to} ${peer.x - 20} ${to}`,
  }, shape("title", {}, `${label}\n${STROKES.get(stroke).name}: ${counted(all.count, "flow")}, ${inUnits(all.bytesOut)} sent`));
  const edges = new Set(line.edges);
  line.node.addEventListener("click", (event) => choose([{label, test: (edge) => edges.has(edge)}], event));
  return line.node;
}

function drawLines() {
  const canvas = byId("lines");
  const origin = canvas.getBoundingClientRect();
  setPorts("sandbox", origin);
  setPorts("peer", origin);
  for (const row of drawn.peer) {
    const facing = sectionOf(row) === "inbound" ? -1 : 1;
    row.ends = new Map([...row.ports].map(([stroke, y]) => [stroke, shape("path", {
      class: `end ${stroke}`, d: STROKES.get(stroke).mark, transform: `translate(${row.x - 11} ${y}) scale(${facing} 1)`,
    })]));
  }
  canvas.classList.toggle("busy", drawn.lines.length > 50);
  canvas.replaceChildren();
  for (const line of drawn.lines) canvas.append(lineShape(line, origin.width));
  for (const row of drawn.peer) canvas.append(...row.ends.values());
  showChoice();
}

function light(row) {
  const edges = new Set(row ? row.edges : []);
  for (const line of drawn.lines) line.node.classList.toggle("lit", line.chosen || edges.has(line.edges[0]));
}

// Fades whatever has no part in the reader's choice.
function showChoice() {
  const choosing = state.trail.length > 0;
  const chosen = new Set(choosing ? chosenEdges(drawn.edges) : []);
  const hasPart = (item) => item.edges.some((edge) => chosen.has(edge));
  for (const row of drawn.rows) {
    const isChosen = state.trail.some((step) => step.key === row.key);
    row.node.classList.toggle("chosen", isChosen);
    row.node.classList.toggle("apart", choosing && !isChosen && !hasPart(row));
    if (row.ends) row.ends.forEach((end) => end.classList.toggle("apart", choosing));
  }
  for (const line of drawn.lines) {
    line.chosen = hasPart(line);
    line.node.classList.toggle("apart", choosing && !line.chosen);
    if (line.chosen) line.peer.ends.get(line.stroke).classList.remove("apart");
  }
  light(null);
}
