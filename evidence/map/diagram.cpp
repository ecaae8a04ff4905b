#include "evidence/map/diagram.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

#include "evidence/map/grouping.hpp"
#include "evidence/map/names.hpp"

namespace postern::map {
namespace {

Stroke stroke_of(const Part& part, Outcome outcome) {
  if (outcome == Outcome::deny) return Stroke::deny;
  if (outcome == Outcome::would_deny) return Stroke::would_deny;
  if (part.key.failed) return Stroke::failed;
  return part.key.credentials.empty() ? Stroke::allow : Stroke::credential;
}

std::string listed(const std::set<std::string>& names, std::string_view many) {
  if (names.size() > 2) return counted(names.size(), "", many);
  return fmt::format("{}", fmt::join(names, ", "));
}

bool is_named(const SandboxNode& sandbox) {
  return !sandbox.folded;
}

bool is_named(const Peer& peer) {
  return peer.fold == Fold::none;
}

template <typename Node>
std::vector<Row> rows_of(const std::vector<Group>& groups, const std::vector<Node>& nodes,
                         std::string_view one, std::string_view many) {
  std::vector<Row> rows;
  rows.reserve(groups.size());
  for (const auto& [label, members, rest] : groups) {
    std::size_t named = 0;
    for (const std::size_t member : members) named += is_named(nodes[member]) ? 1U : 0U;
    const std::string note =
        named == 0 ? "" : (named < members.size() ? "over " : "") + counted(named, one, many);
    rows.push_back(members.size() == 1 ? Row{nodes[members[0]].label} : Row{label, note});
  }
  return rows;
}

Section section_of(const Sums& sums, bool inbound) {
  if (inbound) return Section::inbound;
  if (sums.of(Outcome::allow).records != 0) return Section::reached;
  if (sums.of(Outcome::would_deny).records != 0) return Section::would_deny;
  return sums.failed.records != 0 ? Section::failed : Section::denied;
}

// Within its section, a peer goes level with its sandboxes, so that few lines cross.
void order_peers(Diagram& diagram, const std::vector<Group>& groups) {
  const std::size_t count = diagram.peer_rows.size();
  std::vector<double> sum(count), lines(count);
  for (const Line& line : diagram.lines) {
    sum[line.peer_row] += static_cast<double>(line.sandbox_row);
    ++lines[line.peer_row];
  }
  std::vector<std::size_t> order(count), places(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t at) {
    return std::tuple(diagram.peer_rows[at].section, groups[at].rest, sum[at] / lines[at], at);
  });
  std::vector<Row> rows;
  for (const std::size_t at : order) {
    places[at] = rows.size();
    rows.push_back(std::move(diagram.peer_rows[at]));
  }
  diagram.peer_rows = std::move(rows);
  for (Line& line : diagram.lines) line.peer_row = places[line.peer_row];
}

// A denial moves no bytes, so its line is as wide as its count.
void set_widths(std::vector<Line>& lines) {
  const auto amount = [](const Line& line) {
    return static_cast<double>(line.stroke == Stroke::deny ? line.sums.all().count : line.sums.all().bytes());
  };
  double max_denied = 10, max_bytes = 1;
  for (const Line& line : lines) {
    double& most = line.stroke == Stroke::deny ? max_denied : max_bytes;
    most = std::max(most, amount(line));
  }
  for (Line& line : lines) {
    line.width = line.stroke == Stroke::deny ? 1.4 + 2.2 * std::cbrt(amount(line) / max_denied)
                                             : 1.2 + 5.3 * std::cbrt(amount(line) / max_bytes);
  }
}

}  // namespace

void Sums::add(const Part& part, Outcome outcome) {
  (part.key.failed ? failed : by_outcome[static_cast<std::size_t>(outcome)]).add(part.volume);
  credentials.insert(part.key.credentials.begin(), part.key.credentials.end());
  if (outcome != Outcome::allow || part.key.failed) reasons.insert(part.key.reason);
}

Volume Sums::all() const {
  Volume sum = Totals{.by_outcome = by_outcome}.all();
  sum.add(failed);
  return sum;
}

std::string Sums::allowed() const {
  const Volume& volume = of(Outcome::allow);
  return joined({volume.records == 0 ? "" : with_commas(volume.count) + " allowed",
                 failed.records == 0 ? "" : with_commas(failed.count) + " failed",
                 all().bytes_out == 0 ? "" : in_units(all().bytes_out) + " sent"},
                ", ");
}

std::string Sums::refused() const {
  const auto part = [&](Outcome outcome, const char* words) {
    return of(outcome).records == 0 ? "" : with_commas(of(outcome).count) + words;
  };
  return joined({part(Outcome::deny, " denied"), part(Outcome::would_deny, " would be denied")}, ", ");
}

std::string Sums::keys() const {
  return listed(credentials, "credentials");
}

std::string Sums::why() const {
  return listed(reasons, "reasons");
}

Diagram lay_out(const FlowMap& map) {
  Diagram diagram{rows_of(map.sandbox_groups, map.sandboxes, "sandbox", "sandboxes"),
                  rows_of(map.peer_groups, map.peers, "name", "names")};
  const auto sandbox_rows = group_of_each(map.sandbox_groups, map.sandboxes.size());
  const auto peer_rows = group_of_each(map.peer_groups, map.peers.size());
  std::map<std::tuple<Stroke, std::size_t, std::size_t>, Sums> lines;
  for (const Edge& edge : map.edges) {
    const std::size_t from = sandbox_rows[edge.sandbox], to = peer_rows[edge.peer];
    Row& peer = diagram.peer_rows[to];
    for (const Part& part : edge.traffic.parts) {
      for (Sums* sums :
           {&diagram.sandbox_rows[from].sums, &peer.sums, &lines[{stroke_of(part, edge.outcome), from, to}]})
        sums->add(part, edge.outcome);
    }
    peer.section = section_of(peer.sums, map.peers[edge.peer].inbound);
  }
  for (auto& [key, sums] : lines) {
    const auto [stroke, sandbox_row, peer_row] = key;
    diagram.lines.push_back({sandbox_row, peer_row, stroke, 1, std::move(sums)});
  }
  order_peers(diagram, map.peer_groups);
  set_widths(diagram.lines);
  return diagram;
}

std::string_view colour_of(Stroke stroke) {
  constexpr std::array<std::string_view, kStrokes> kColours{"#7d8b9e", "#2f62d9", "#8a3fb8", "#a86200",
                                                            "#cf2536"};
  return kColours[static_cast<std::size_t>(stroke)];
}

std::string joined(std::initializer_list<std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!part.empty()) text.append(text.empty() ? "" : separator).append(part);
  }
  return text;
}

}  // namespace postern::map
