// Counts minters against the limits on how many run at one time.
#pragma once

#include <map>
#include <string_view>

#include "agent/manager/leases/lease_journal.hpp"

namespace postern {

// It must not outlive the records that it is given.
class MinterCount {
 public:
  static constexpr int kMaxInAll = 24;
  static constexpr int kMaxPerNamespace = 12;
  static constexpr int kMaxPerProvider = 8;  // in one namespace
  static constexpr int kMaxPerSandbox = 4;

  void add(const LeaseRecord& lease);
  bool has_room_for(const LeaseRecord& lease);
  bool has_sandbox_of(const LeaseRecord& lease) { return by_sandbox_[lease.subject.id] > 0; }

 private:
  int& at_provider_of(const LeaseRecord& lease);

  int in_all_ = 0;
  std::map<std::string_view, int> by_namespace_;
  std::map<std::pair<std::string_view, std::string_view>, int> by_provider_;
  std::map<std::uint64_t, int> by_sandbox_;
};

}  // namespace postern
