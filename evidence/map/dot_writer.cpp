// A map for Graphviz.
#include <fmt/format.h>

#include "evidence/map/diagram.hpp"
#include "evidence/map/names.hpp"
#include "evidence/map/summary.hpp"
#include "evidence/map/writers.hpp"

namespace postern::map {
namespace {

// Graphviz expands backslashes and entities even in a quoted label. Nodes have names of our own, and no shape
// is a record, so nothing else in a label is read.
std::string dot_label(std::string_view lines) {
  std::string label = "\"";
  for (const char c : lines) {
    if (c == '\n') {
      label += "\\n";
    } else if (c == '&') {
      label += "&amp;";
    } else {
      if (c == '"' || c == '\\') label += '\\';
      label += c;
    }
  }
  return label + '"';
}

std::string dot_nodes(char prefix, const std::vector<Row>& rows) {
  std::string out = "  {\n    rank=same\n";
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const Row& row = rows[at];
    const bool denied = row.sums.of(Outcome::deny).records != 0;
    const std::string label = joined({shown(row.label, 64), row.section == Section::inbound ? "inbound" : "",
                                      joined({row.members, row.sums.allowed()}, ", "), row.sums.refused()},
                                     "\n");
    out += fmt::format(
        "    {}{} [label={}{}]\n", prefix, at, dot_label(label),
        denied ? fmt::format(R"(, color="{}", fillcolor="#fdf0f1")", colour_of(Stroke::deny)) : "");
  }
  return out + "  }\n";
}

std::string dot_edge(const Line& line, bool inbound) {
  constexpr std::array<std::string_view, kStrokes> kStyles{"solid", "solid", "dashed", "dotted", "dashed"};
  constexpr std::array<std::string_view, kStrokes> kArrows{"normal", "dot", "odot", "odiamond", "tee"};
  const auto stroke = static_cast<std::size_t>(line.stroke);
  const std::string keys = line.sums.keys();
  const std::string label = joined(
      {line.sums.refused(), line.sums.why(), line.sums.allowed(), keys.empty() ? "" : "key: " + keys}, "\n");
  return fmt::format(
      R"(  s{0}:e -> p{1}:w [label={2}, color="{3}", fontcolor="{3}", style={4}, penwidth={5:.1f}, {6}={7}])"
      "\n",
      line.sandbox_row, line.peer_row, dot_label(label), colour_of(line.stroke), kStyles[stroke],
      line.stroke < Stroke::would_deny ? line.width / 2 : line.width,
      inbound ? "dir=back, arrowtail" : "arrowhead", kArrows[stroke]);
}

}  // namespace

std::string to_dot(const FlowMap& map) {
  const Diagram diagram = lay_out(map);
  std::string title = "postern flow map\n";
  for (const std::string& line : headlines_of(map)) title += line + "\n";
  for (const Notice& notice : notices_of(map)) title += notice.text + "\n";
  std::string out = fmt::format(
      "digraph postern {{\n"
      "  graph [rankdir=LR, ranksep=2, nodesep=0.2, labelloc=t, fontname=Helvetica, label={}]\n"
      "  node [shape=box, style=\"rounded,filled\", color=\"#c5ccd6\", fillcolor=white, fontname=Helvetica, "
      "fontsize=11, width=3]\n"
      "  edge [fontname=Helvetica, fontsize=9, arrowsize=0.7]\n",
      dot_label(title));
  out += dot_nodes('s', diagram.sandbox_rows) + dot_nodes('p', diagram.peer_rows);
  for (const Line& line : diagram.lines) {
    out += dot_edge(line, diagram.peer_rows[line.peer_row].section == Section::inbound);
  }
  return out + "}\n";
}

}  // namespace postern::map
