// Takes a sandbox's audit records out of a log, and keeps its last run record.
#pragma once

#include <set>

#include "postern/driver.hpp"

namespace postern::harness {

// Keeps the problems that it has.
void add_problem(Evidence& evidence, std::string_view problem);

class EvidenceCollector {
 public:
  // With a `uid`, records of other sandboxes are passed over.
  explicit EvidenceCollector(std::string uid = "") : uid_(std::move(uid)) {}

  // The bytes of a log, cut anywhere.
  void take(std::string_view bytes);
  // Is there a run record, and has every minted key been accounted for in it?
  bool is_final() const { return !evidence_.run_record.empty() && leases_.empty() && !is_stale_; }
  bool has_start() const { return has_start_; }
  const Evidence& evidence() const { return evidence_; }

 private:
  void take_line(std::string_view line);

  std::string uid_;
  std::string partial_;
  std::set<std::string> leases_;  // minted, and not yet revoked
  bool is_stale_ = false;         // one was revoked after the last run record
  bool has_start_ = false;
  Evidence evidence_;
};

}  // namespace postern::harness
