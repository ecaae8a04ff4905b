// A handle may revoke something that outlasts its grant, such as a login. It then says for how long.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>

#include "common/minting/job.hpp"

namespace postern {

constexpr const char* kLongestTerm = "longest";

// In seconds from the job that gave the grant; 0 if its handle does not say.
inline std::uint32_t longest_term_of(const Grant& grant) {
  const auto found = grant.handle.find(kLongestTerm);
  if (found == grant.handle.end()) return 0;
  const std::uint64_t seconds = std::strtoull(std::string(found->second.reveal()).c_str(), nullptr, 10);
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(seconds, kLongestLeaseSeconds));
}

// 0 seconds means that no end is known.
inline void lengthen_longest_term(Grant& grant, std::uint32_t seconds) {
  seconds = std::max(seconds == 0 ? kLongestLeaseSeconds : seconds, longest_term_of(grant));
  // A handle's values are masked in errors, and a bare number would match too much.
  grant.handle[kLongestTerm] = Secret(std::to_string(seconds) + " seconds");
}

}  // namespace postern
