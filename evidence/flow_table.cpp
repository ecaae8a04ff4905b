#include "evidence/flow_table.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "agent/manager/audit/tally.hpp"

namespace postern {

FlowRow& FlowTable::row_for(const AuditRecord& record) {
  const std::string credentials = fmt::format("{}", fmt::join(record.credentials, ","));
  const std::string operations = fmt::format("{}", fmt::join(record.operations, ","));
  const std::string_view protocol =
      record.protocol.empty() && record.layer != "dns" ? "tcp" : record.protocol;
  const std::string peer = record.peer();
  const std::string key = fmt::format("{:?}{:?}{:?}{:?}{:?}{:?}{:?}{:?}{:d}{:d}", peer, protocol,
                                      record.row_process(), record.verdict, record.row_reason(), record.rule,
                                      credentials, operations, record.inbound, record.unchecked);
  auto& rows = sandboxes_[record.sandbox_key() + std::string(record.run_id)];
  if (const auto found = rows.find(key); found != rows.end()) return found->second;

  const bool fits = rows.size() < kMaxRowsEach && size_ < kMaxRows;
  const auto [added, is_new] =
      rows.try_emplace(fits ? key : fmt::format("{:d}{}", record.has_failed(), record.verdict));
  FlowRow& row = added->second;
  size_ += is_new ? 1 : 0;
  folded_ += fits ? 0 : 1;
  row.node = record.node, row.namespace_name = record.namespace_name, row.sandbox = record.sandbox;
  row.label = record.sandbox_label(), row.run_id = record.run_id, row.sandbox_id = record.sandbox_id;
  row.verdict = record.verdict, row.failed = record.has_failed();
  row.destination = row.peer = "(others)";
  if (!fits) return row;
  row.destination = record.destination(), row.peer = peer, row.process = record.row_process();
  row.host = record.host, row.port = record.port, row.protocol = protocol, row.inbound = record.inbound;
  row.reason = record.row_reason(), row.unchecked = record.unchecked;
  row.rule = record.rule, row.credentials = credentials, row.operations = operations;
  return row;
}

void FlowTable::note_loss(const AuditRecord& record) {
  if (record.reports_loss()) add_up(lost_, record.occurrences());
}

void FlowTable::take(const AuditRecord& record) {
  note_loss(record);
  if (!record.is_flow() || record.is_answered_lookup()) return;
  FlowRow& row = row_for(record);
  add_up(row.count, record.occurrences());
  add_up(row.bytes_out, record.bytes_out);
  add_up(row.bytes_in, record.bytes_in);
  if (row.first.empty() || record.time < row.first) row.first = record.time;
  if (record.time > row.last) row.last = record.time;
  if (row.reason.empty()) return;
  if (!record.address.empty()) row.address = record.address;
  if (record.pid != 0) row.pid = record.pid, row.process = record.comm;
}

std::vector<const FlowRow*> FlowTable::rows() const {
  std::vector<const FlowRow*> sorted;
  sorted.reserve(size_);
  for (const auto& [sandbox, rows] : sandboxes_) {
    for (const auto& [key, row] : rows) sorted.push_back(&row);
  }
  std::ranges::sort(sorted, {}, [](const FlowRow* row) {
    return std::tuple(std::string_view(row->label), std::string_view(row->node), row->sandbox_id,
                      row->verdict != "deny", row->verdict == "allow", !row->failed,
                      std::string_view(row->destination), std::string_view(row->first));
  });
  return sorted;
}

}  // namespace postern
