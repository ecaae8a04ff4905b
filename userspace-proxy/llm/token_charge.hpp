// One call's part of a rule's maxTokens. The account is in the state file, so it outlives workers and
// policies.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "userspace-proxy/llm/token_bound.hpp"

namespace postern::proxy::llm {

// A charge that is never settled stands, so neither a cut reply nor a killed worker gives anything back.
class TokenCharge {
 public:
  // `spent` is null if the state file has no account left.
  TokenCharge(std::atomic<std::uint64_t>* spent, std::uint64_t limit, TokenBound bound)
      : spent_(spent), limit_(limit), bound_(std::move(bound)) {}

  // Would the bound fit now?
  std::optional<Fault> check() const;
  // Charges the bound, once.
  std::optional<Fault> reserve();
  // The call has used just so many tokens.
  void settle(std::uint64_t tokens);
  // It has used at least so many.
  void raise_to(std::uint64_t tokens);

 private:
  std::optional<Fault> check_against(std::uint64_t spent) const;

  std::atomic<std::uint64_t>* spent_;
  std::uint64_t limit_;
  TokenBound bound_;
  std::optional<std::uint64_t> charged_;
};

}  // namespace postern::proxy::llm
