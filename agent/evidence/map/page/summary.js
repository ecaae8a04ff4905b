// The top of the page: totals, what the log lacks, and the leading denials.
/* global byId, element, button, badge, number, counted, inUnits, data, hints, sumsOf, membersNote, choose, showOnly, STROKES */
/* exported drawSummary */
"use strict";

function totalTiles() {
  const sums = sumsOf(data.edges);
  const named = (nodes) => number(nodes.filter((node) => !node.folded).length) + (nodes.some((node) => node.folded) ? "+" : "");
  const tile = (name, value, tone = "") => element("div", {class: tone}, element("dt", {}, name), element("dd", {}, value));
  const refused = (verdict) =>
    tile(STROKES.get(verdict).name, number(data.totals[verdict].count), data.totals[verdict].records > 0 ? verdict : "");
  return [
    tile("Sandboxes", named(data.sandboxes)),
    tile("Destinations", named(data.peers.filter((peer) => !peer.inbound))),
    tile("Allowed", number(data.totals.allow.count)),
    refused("deny"),
    data.totals["would-deny"].records > 0 && refused("would-deny"),
    tile("Sent", inUnits(sums.all.bytesOut)),
    tile("Received", inUnits(sums.all.bytesIn)),
  ].filter(Boolean);
}

function denialRow({peer, verdict, reason, count, sandboxes}) {
  const label = (data.peers[peer].inbound ? "from " : "") + data.peers[peer].label;
  const who = sandboxes.length === 1 ? data.sandboxes[sandboxes[0]].label : membersNote("sandbox", sandboxes);
  const test = (edge) => edge.peer === peer && edge.verdict === verdict && Object.keys(edge.reasons).includes(reason);
  const open = (event) => {
    showOnly([...STROKES.keys()]);
    choose([{label, key: `peer-${peer}`, test}], event);
  };
  return element("tr", {},
    element("td", {}, badge(verdict, `${number(count)} ${verdict === "deny" ? "denied" : "would deny"}`)),
    element("td", {}, button({class: "clip", title: label}, open, label)),
    element("td", {class: "clip", title: who}, who),
    element("td", {class: "clip", title: reason}, element("code", {}, reason)),
    element("td", {class: "muted"}, hints.get(reason)));
}

function denialTable() {
  if (data.topDenials.length === 0) return [];
  const titles = ["Top denials", "Destination", "Sandbox", "Reason", "Hint"];
  const showAll = () => {
    showOnly(["would-deny", "deny"]);
    byId("map").scrollIntoView();
  };
  return [
    element("table", {},
      element("thead", {}, element("tr", {}, titles.map((title) => element("th", {scope: "col"}, title)))),
      element("tbody", {}, data.topDenials.map(denialRow))),
    data.otherDenials > 0 && element("p", {class: "muted"}, `And ${counted(data.otherDenials, "other")}. `,
      button({class: "link"}, showAll, "Show only denials in the map")),
  ].filter(Boolean);
}

function drawSummary() {
  byId("source").textContent = data.headlines.slice(0, 2).join(" · ");
  byId("notices").append(...data.notices.map(({text, warning}) => element("p", {class: warning ? "notice warning" : "notice"}, text)));
  byId("totals").append(...totalTiles());
  byId("denials").append(...denialTable());
}
