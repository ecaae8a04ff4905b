#include "evidence/run_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "agent/manager/audit/tally.hpp"

namespace postern {

void RunTable::learn(const AuditRecord& record) {
  // Live state has no `start`, so each of its records names the user.
  if (record.action == "start" || record.line.empty()) {
    sandboxes_[record.sandbox_key()].starts[std::string(record.time)] = {std::string(record.user),
                                                                         std::string(record.program)};
  }
  if (record.fingerprint.empty() || record.credentials.empty()) return;
  Sandbox& sandbox = sandboxes_[record.sandbox_key()];
  std::string key = fmt::format("{}={}", record.credentials[0], record.fingerprint);
  if (std::ranges::count(sandbox.keys, key) > 0) return;
  if (sandbox.keys.size() < kMaxKeys) {
    sandbox.keys.push_back(std::move(key));
  } else if (record.action != "drop") {
    ++sandbox.more_keys;
  }
}

void RunTable::take(const AuditRecord& record) {
  if (record.is_flow() ? record.is_answered_lookup() : record.action != "start") return;
  RunRow& row = sandboxes_[record.sandbox_key()].runs[std::string(record.run_id)];
  if (row.first.empty()) {
    row.node = record.node, row.namespace_name = record.namespace_name, row.sandbox = record.sandbox;
    row.label = record.sandbox_label(), row.run_id = record.run_id, row.sandbox_id = record.sandbox_id;
  }
  if (row.first.empty() || record.time < row.first) row.first = record.time;
  if (record.time > row.last) row.last = record.time;
  if (record.verdict == "allow") add_up(row.allowed, record.occurrences());
  if (record.verdict == "deny") add_up(row.denied, record.occurrences());
  if (record.verdict == "would-deny") add_up(row.would_deny, record.occurrences());
  add_up(row.bytes_out, record.bytes_out);
  add_up(row.bytes_in, record.bytes_in);
}

std::vector<RunRow> RunTable::rows() const {
  std::vector<RunRow> rows;
  for (const auto& [key, sandbox] : sandboxes_) {
    for (const auto& [run_id, run] : sandbox.runs) {
      RunRow& row = rows.emplace_back(run);
      if (auto start = sandbox.starts.upper_bound(row.last); start != sandbox.starts.begin()) {
        --start;
        row.user = start->second.user, row.program = start->second.program;
      }
      row.keys = sandbox.keys;
      if (sandbox.more_keys > 0) row.keys.push_back(fmt::format("more:{}", sandbox.more_keys));
    }
  }
  std::ranges::sort(rows, {}, [](const RunRow& row) { return std::tie(row.first, row.label, row.run_id); });
  return rows;
}

}  // namespace postern
