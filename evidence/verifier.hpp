// Checks the hash chains and the signatures of audit logs.
#pragma once

#include <string>
#include <vector>

#include "agent/manager/audit/signatures.hpp"

namespace postern {

struct LogFinding {
  std::string kind;   // docs/audit.md lists them
  std::string place;  // FILE:LINE
  std::string detail;
};

struct Verification {
  // Of each list; the counts go on.
  static constexpr std::size_t kMaxFindings = 100;

  bool intact = true;    // there is no fault
  bool complete = true;  // nor a sign that records are missing, as after a full disk or a kill
  bool signatures_checked = false;
  std::uint64_t records = 0;
  std::uint64_t signed_records = 0;
  std::uint64_t checkpoints = 0;
  std::uint64_t chains = 0;
  std::uint64_t other_lines = 0;
  std::uint64_t fault_count = 0;
  std::uint64_t caveat_count = 0;
  std::vector<LogFinding> faults;   // the log is not as postern wrote it
  std::vector<LogFinding> caveats;  // it may be, and cannot be shown to be whole
};

// The logs may come in any order. Each run record's chain head must be in them. Throws Error.
Verification verify_logs(const std::vector<std::string>& logs, const std::vector<EvidenceKey>& keys,
                         const std::vector<std::string>& run_records = {});

}  // namespace postern
