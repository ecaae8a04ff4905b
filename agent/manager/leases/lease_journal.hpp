// The record of every lease that may be alive, on a private tmpfs. It is written before a provider is
// asked.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "agent/manager/audit/audit_log.hpp"
#include "agent/manager/leases/order.hpp"

namespace postern {

constexpr std::uint32_t kLeaseVersion = 1;

// Milliseconds since the epoch. A provider's clock runs on while this machine sleeps.
using Instant = std::int64_t;
Instant instant_now();

struct LeaseRecord {
  std::uint32_t version = kLeaseVersion;
  std::string name;
  Subject subject;
  Order order;
  std::optional<JobKind> running;  // a minter was started, and its report has not been taken in
  Instant started = 0;             // the last job
  Grant grant;
  Instant expiry = 0;  // it is not used after this
  Instant lapse = 0;   // the provider has surely dropped it by this
  Instant due = 0;     // for the next job, or for a successor
  std::uint32_t failures = 0;
  std::string failure;
  bool unanswered = false;    // its mint was sent, and got no reply
  Instant minted = 0;         // when that job ended
  bool found_absent = false;  // a revocation after such a mint found no key
  bool retired = false;       // it serves nothing, and only awaits revocation
};

// One lease's folder. Whoever holds its lock answers for the lease; the lock goes with a killed process.
class LeaseEntry {
 public:
  LeaseEntry(fs::path folder, Descriptor lock) : folder_(std::move(folder)), lock_(std::move(lock)) {}

  fs::path report_file() const { return folder_ / "report"; }
  void save(const LeaseRecord& record) const;
  void erase() const;

 private:
  fs::path folder_;
  Descriptor lock_;
};

// Several processes may share one, as runs do.
class LeaseJournal {
 public:
  struct Orphan {
    LeaseEntry entry;
    LeaseRecord record;
  };

  // Nobody else can reach `home`. Nothing is made in it before the first lease.
  explicit LeaseJournal(fs::path home) : home_(std::move(home)) {}

  LeaseEntry add(const LeaseRecord& record) const;
  // Takes over the leases that nobody holds. Those that this version cannot read are left, and described.
  std::vector<Orphan> adopt(std::vector<std::string>& unreadable) const;

 private:
  Descriptor lock() const;

  fs::path home_;
};

}  // namespace postern
