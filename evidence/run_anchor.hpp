// Reads from a run record which line of the log it vouches for.
#pragma once

#include <string>
#include <vector>

#include "agent/manager/audit/signatures.hpp"

namespace postern {

struct RunAnchor {
  std::string file;
  bool is_signed = false;  // by one of the keys
  std::string chain;
  std::uint64_t seq = 0;
  std::string head;
};

// Throws Error if the file is no run record.
RunAnchor read_run_anchor(const std::string& file, const std::vector<EvidenceKey>& keys);

}  // namespace postern
