// Sums records up into one row for each sandbox, process, destination, verdict and reason.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "evidence/audit_record.hpp"

namespace postern {

struct FlowRow {
  std::string node, namespace_name, sandbox, label, run_id;
  std::uint64_t sandbox_id = 0;
  std::string process, destination, peer, host, address, protocol;
  std::uint64_t pid = 0;  // of the latest
  std::uint64_t port = 0;
  bool inbound = false, failed = false, unchecked = false;
  std::string verdict, reason, rule;
  std::string credentials, operations;  // joined by commas
  std::uint64_t count = 0, bytes_out = 0, bytes_in = 0;
  std::string first, last;
};

class FlowTable {
 public:
  // Past these, a sandbox's new rows are folded into one for each verdict, and one for failures.
  static constexpr std::size_t kMaxRowsEach = 10'000;
  static constexpr std::size_t kMaxRows = 200'000;

  void take(const AuditRecord& record);
  // For a record that is not taken, and may yet say that some are missing.
  void note_loss(const AuditRecord& record);
  // By sandbox; within one, denials first, and failures before what got through.
  std::vector<const FlowRow*> rows() const;
  std::uint64_t folded() const { return folded_; }
  // Events and records that the log says it lacks. A case of damage counts as one.
  std::uint64_t lost() const { return lost_; }

 private:
  FlowRow& row_for(const AuditRecord& record);

  std::map<std::string, std::map<std::string, FlowRow>> sandboxes_;
  std::size_t size_ = 0;
  std::uint64_t folded_ = 0;
  std::uint64_t lost_ = 0;
};

}  // namespace postern
