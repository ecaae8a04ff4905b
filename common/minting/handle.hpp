// The entries of a grant's handle that the agent reads too. The others are the provider's own.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>

#include "common/minting/job.hpp"

namespace postern {

// An OAuth token, which its server may give to several leases.
constexpr const char* kAccessToken = "access_token";
// How long after its mint a key must wait before it is used.
constexpr const char* kDelay = "delay";
// How long the handle has something to revoke, such as a login that outlasts the grant. It counts from the
// job that gave the grant.
constexpr const char* kMaxTermLength = "longest";

// 0 if the handle has no such entry.
inline std::uint32_t seconds_in(const Grant& grant, const char* entry) {
  const auto found = grant.handle.find(entry);
  if (found == grant.handle.end()) return 0;
  const std::uint64_t seconds = std::strtoull(std::string(found->second.reveal()).c_str(), nullptr, 10);
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(seconds, kMaxLeaseSeconds));
}

inline void set_seconds(Grant& grant, const char* entry, std::uint32_t seconds) {
  // A handle's values are masked in errors, and a bare number would match too much.
  grant.handle[entry] = Secret(std::to_string(seconds) + " seconds");
}

// 0 seconds means that no end is known.
inline void lengthen_longest_term(Grant& grant, std::uint32_t seconds) {
  set_seconds(grant, kMaxTermLength,
              std::max(seconds == 0 ? kMaxLeaseSeconds : seconds, seconds_in(grant, kMaxTermLength)));
}

}  // namespace postern
