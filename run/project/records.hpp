// The signed records that runs under postern.yaml keep. Only root can change them, and no sandbox sees them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "agent/manager/audit/audit_log.hpp"

namespace postern::project {

// Holds a folder for each user, with a key, and in that a folder for each run.
constexpr const char* kRecordsDirectory = "/var/lib/postern/records";
// For all the finished runs of one user.
constexpr std::uint64_t kMaxRecordsBytes = std::uint64_t{512} << 20U;
// For one run. It is eight hours of a sandbox's budget.
constexpr Rotation kRecordRotation{.max_bytes = std::uint64_t{32} << 20U, .keep = 3};

// The folder of one run, which no other run deletes while this lasts. Making it and destroying it each delete
// the user's oldest records past the limit.
class KeptRecord {
 public:
  explicit KeptRecord(uid_t user);
  KeptRecord(const KeptRecord&) = delete;
  KeptRecord& operator=(const KeptRecord&) = delete;
  ~KeptRecord();

  fs::path log() const { return folder_ / "audit.jsonl"; }
  EvidenceKey key() const;
  std::string verify_command() const;

 private:
  fs::path folder_;
  Descriptor lock_;
  bool user_can_read_ = false;
};

fs::path public_key_of(uid_t user);
// None if the caller cannot read them.
std::vector<std::string> kept_logs_of(uid_t user);

}  // namespace postern::project
