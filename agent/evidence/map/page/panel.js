// The details of what the reader has chosen, down to the records.
/* global byId, element, button, face, number, counted, inUnits, when, STROKES, data, state, hints, SIDES, sumsOf, gather,
   byWeight, chosenEdges, flowsCommand, choose */
/* exported drawPanel */
"use strict";

const ITEMS_AT_FIRST = 6;
const ITEMS_MORE = 50;

const narrow = (step) => (event) => choose([...state.trail, step], event);

function facts(pairs) {
  return element("dl", {class: "facts"}, pairs.filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function itemList(title, items, atFirst = ITEMS_AT_FIRST) {
  if (items.length === 0) return [];
  const list = element("ul", {class: "list"});
  const show = (from, count) => {
    const added = items.slice(from, from + count).map((item) => element("li", {}, face(item, narrow(item.step))));
    list.append(...added);
    const left = items.length - from - count;
    if (left > 0) {
      list.append(element("li", {}, button({class: "link"}, () => {
        list.lastChild.remove();
        show(from + count, ITEMS_MORE)[0].firstChild.focus();
      }, `Show more (${number(left)} left)`)));
    }
    return added;
  };
  show(0, atFirst);
  return [element("h3", {}, title), list];
}

function nodeItems(side, edges) {
  return [...gather(edges, (edge) => edge[side])].map(([member, list]) => {
    const {label, inbound} = SIDES[side].nodes[member];
    const step = {label, key: `${side}-${member}`, [side]: [member], test: (edge) => edge[side] === member};
    return {label, note: inbound && "inbound", sums: sumsOf(list), step};
  }).sort(byWeight);
}

// `side` is the end that differs.
function edgeItems(side, edges) {
  return edges.map((edge) => {
    const {label, inbound} = SIDES[side].nodes[edge[side]];
    const note = [inbound && "inbound", edge.verdict !== "allow" && Object.keys(edge.reasons).join(", ")].filter(Boolean);
    return {label, note: note.join(" · "), sums: sumsOf([edge]), step: {label, test: (other) => other === edge}};
  }).sort(byWeight);
}

function credentialItems(edges, sums) {
  return [...sums.credentials].sort((a, b) => b[1] - a[1]).map(([name, count]) => {
    const test = (edge) => Object.keys(edge.credentials || {}).includes(name);
    const peers = [...new Set(edges.filter(test).map((edge) => edge.peer))];
    // An edge's bytes are not split by credential, so only its uses are counted.
    const uses = {...sumsOf([]), all: {records: count, count, bytesOut: 0}};
    const note = peers.length === 1 ? data.peers[peers[0]].label : counted(peers.length, "destination");
    return {label: name, note, sums: uses, step: {label: `Edges with credential ${name}`, test}};
  });
}

function sumFacts(sums) {
  const verdicts = ["allow", "would-deny", "deny"].map((verdict) =>
    [STROKES.get(verdict).name, sums[verdict].records > 0 && number(sums[verdict].count)]);
  const bytes = (count) => count > 0 && (count < 1024 ? inUnits(count) : `${inUnits(count)} (${number(count)} B)`);
  return [...verdicts, ["Sent", bytes(sums.all.bytesOut)], ["Received", bytes(sums.all.bytesIn)],
    ["Credentials", [...sums.credentials.keys()].sort().join(", ")], ["First", when(sums.first)], ["Last", when(sums.last)]];
}

function sandboxFacts(sandbox) {
  return [["Sandbox", sandbox.label], ["Policy", sandbox.policy], ["Node", sandbox.node], ["Run", sandbox.runId]];
}

function reasonsOf(edge) {
  return Object.entries(edge.reasons || {}).map(([reason, count]) => element("div", {class: `reason ${edge.verdict}`},
    element("code", {}, reason), ` × ${number(count)}`, element("p", {}, hints.get(reason))));
}

function sampleItem(sample, edge) {
  const named = (name, value) => value && `${name} ${value}`;
  const particulars = [
    sample.sandbox, sample.request && sample.action, named("status", sample.status),
    sample.reason !== "allowed" && Object.keys(edge.reasons || {}).length > (edge.verdict === "allow" ? 0 : 1) && sample.reason,
    sample.detail, named("rule", sample.rule), named("by", sample.process), named("credential", sample.credentials),
    sample.count && counted(sample.count, "time"), sample.bytesOut && `${inUnits(sample.bytesOut)} sent`,
    sample.bytesIn && `${inUnits(sample.bytesIn)} received`,
  ];
  return element("li", {},
    element("p", {class: "muted"}, [when(sample.time), named("seq", sample.seq)].filter(Boolean).join(" · ")),
    element("code", {}, [sample.request || sample.action, sample.destination].filter(Boolean).join(" → ")),
    element("p", {class: "muted"}, particulars.filter(Boolean).join(" · ")));
}

function recordsOf(edge) {
  const hidden = edge.records - edge.samples.length;
  const muted = (text) => element("p", {class: "muted"}, text);
  return [
    ...reasonsOf(edge),
    data.peers[edge.peer].folded && muted("The sandbox used too many names to list. This edge sums some of them."),
    edge.partial && muted("Earlier flows to this name may be counted in one of this sandbox's folded edges."),
    element("h3", {}, hidden > 0 && `${number(edge.samples.length)} of `, counted(edge.records, "record")),
    element("ol", {class: "samples"}, edge.samples.map((sample) => sampleItem(sample, edge))),
    muted(`${hidden > 0 ? counted(hidden, "record is", "records are") + " not shown. " : ""}This command reads them all:`),
    element("code", {class: "command"},
      flowsCommand(edge).split(/ (?=--)/).flatMap((part, at) => [at > 0 && " ", element("span", {}, part)])),
  ];
}

function overview(edges) {
  const sums = sumsOf(edges);
  const senders = nodeItems("sandbox", edges).filter((item) => item.sums.all.bytesOut > 0)
    .sort((a, b) => b.sums.all.bytesOut - a.sums.all.bytesOut);
  const lookups = data.totals.lookups;
  return [
    element("h2", {tabindex: -1}, "Overview"),
    element("p", {class: "muted"}, "Choose a row or a line to see its records. ",
      "A line's width shows bytes, or the count of denials.",
      lookups > 0 && ` ${counted(lookups, "answered lookup is", "answered lookups are")} not drawn.`),
    itemList("Credentials used", credentialItems(edges, sums)),
    itemList("Sent the most", senders, 4),
  ];
}

function breadcrumbs() {
  const labels = ["Overview", ...state.trail.slice(0, -1).map((step) => step.label)];
  return element("nav", {"aria-label": "Steps back"}, labels.flatMap((label, at) => [
    button({class: "link clip", title: label}, (event) => choose(state.trail.slice(0, at), event), label),
    element("span", {"aria-hidden": true}, "›"),
  ]));
}

function details(edges) {
  const last = state.trail[state.trail.length - 1];
  const sandboxes = edges.length > 0 ? [...new Set(edges.map((edge) => edge.sandbox))] : last.sandbox || [];
  const peers = [...new Set(edges.map((edge) => edge.peer))];
  const peer = peers.length === 1 && data.peers[peers[0]];
  const known = [
    ...(sandboxes.length === 1 ? sandboxFacts(data.sandboxes[sandboxes[0]]) : []),
    [peer.inbound ? "Caller" : "Destination", peer.label],
  ].filter(([, value]) => value !== last.label);
  const head = [breadcrumbs(), element("h2", {tabindex: -1}, last.label), facts([...known, ...sumFacts(sumsOf(edges))])];
  if (edges.length === 0) return [...head, element("p", {class: "muted"}, "No flows to show.")];
  if (edges.length === 1) return [...head, recordsOf(edges[0])];
  if (sandboxes.length === 1) return [...head, itemList("Edges", edgeItems("peer", edges), ITEMS_MORE)];
  if (peer) return [...head, itemList("Edges", edgeItems("sandbox", edges), ITEMS_MORE)];
  return [...head, itemList("Sandboxes", nodeItems("sandbox", edges)), itemList("Destinations", nodeItems("peer", edges))];
}

function drawPanel(edges) {
  const parts = state.trail.length === 0 ? overview(edges) : details(chosenEdges(edges));
  byId("panel").replaceChildren(...parts.flat().filter(Boolean));
  byId("panel").scrollTop = 0;
}
