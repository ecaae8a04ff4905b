#include "evidence/map/summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "evidence/map/names.hpp"

namespace postern::map {
namespace {

std::string to_the_second(std::string time) {
  time.resize(std::min<std::size_t>(time.size(), 19));
  std::ranges::replace(time, 'T', ' ');
  return time;
}

void add_losses(const Totals& totals, std::vector<Notice>& notices) {
  std::vector<std::string> losses;
  const auto note = [&](std::uint64_t count, std::string_view one, std::string_view many) {
    if (count != 0) losses.push_back(counted(count, one, many));
  };
  note(totals.events_dropped, "event dropped", "events dropped");
  note(totals.records_lost, "record lost", "records lost");
  note(totals.events_damaged, "case of damaged events", "cases of damaged events");
  if (!losses.empty()) {
    notices.push_back(
        {true, fmt::format("The log is incomplete: it reports {}. There were more flows than are shown.",
                           fmt::join(losses, ", "))});
  }
  if (totals.unknown_verdicts != 0) {
    notices.push_back({true, fmt::format("Not drawn: {} with a verdict that this version does not know.",
                                         counted(totals.unknown_verdicts, "record", "records"))});
  }
}

void add_folds(const FlowMap& map, std::vector<Notice>& notices) {
  Volume folded;
  std::map<std::size_t, std::uint64_t> by_sandbox;
  for (const Edge& edge : map.edges) {
    if (map.peers[edge.peer].fold == Fold::none) continue;
    const Volume volume = edge.traffic.volume();
    folded.add(volume);
    by_sandbox[edge.sandbox] += volume.records;
  }
  if (!by_sandbox.empty()) {
    const auto most =
        std::ranges::max_element(by_sandbox, {}, [](const auto& entry) { return entry.second; });
    std::string who = shown(map.sandboxes[most->first].label, 60);
    if (by_sandbox.size() > 1)
      who += " and " + counted(by_sandbox.size() - 1, "other sandbox", "other sandboxes");
    notices.push_back(
        {false, fmt::format("Too many names to list from {}: {} folded, and still in every total.", who,
                            counted(folded.count, "flow is", "flows are"))});
  }
  const auto named =
      static_cast<std::uint64_t>(std::ranges::count(map.sandboxes, false, &SandboxNode::folded));
  if (named != map.sandboxes.size()) {
    notices.push_back(
        {false, fmt::format("Sandboxes after the first {} are folded by namespace. Their flows are "
                            "still in every total.",
                            with_commas(named))});
  }
}

}  // namespace

std::vector<Notice> notices_of(const FlowMap& map) {
  std::vector<Notice> notices;
  add_losses(map.totals, notices);
  add_folds(map, notices);
  return notices;
}

std::vector<std::string> headlines_of(const FlowMap& map) {
  const Totals& totals = map.totals;
  std::string source = counted(totals.records, "record", "records");
  std::string filters;
  std::uint64_t logs = 0;
  for (const auto& [flag, value] : map.choices) {
    if (flag == "--from") {
      ++logs;
    } else if (flag != "--settings" && flag != "--state-dir") {
      filters += fmt::format(" {} {}", flag, value);
    }
  }
  source += " from " + (logs == 0 ? "live state" : counted(logs, "log", "logs"));
  if (!filters.empty()) source += ", chosen by" + shown(filters, 300);

  const auto named =
      static_cast<std::uint64_t>(std::ranges::count(map.sandboxes, false, &SandboxNode::folded));
  std::string sums =
      fmt::format("{}{}, {} allowed{}, {} denied", named == map.sandboxes.size() ? "" : "Over ",
                  counted(named, "sandbox", "sandboxes"),
                  with_commas(totals.of(Outcome::allow).count -
                              std::min(totals.of(Outcome::allow).count, totals.failed.count)),
                  totals.failed.count == 0 ? "" : ", " + with_commas(totals.failed.count) + " failed",
                  with_commas(totals.of(Outcome::deny).count));
  if (const auto count = totals.of(Outcome::would_deny).count)
    sums += ", " + with_commas(count) + " would be denied";
  sums += fmt::format(", {} sent, {} received", in_units(totals.all().bytes_out),
                      in_units(totals.all().bytes_in));

  const std::string span =
      totals.span.first.empty()
          ? "No time is recorded"
          : fmt::format("{} to {} UTC", to_the_second(totals.span.first), to_the_second(totals.span.last));
  return {span, source, sums};
}

}  // namespace postern::map
