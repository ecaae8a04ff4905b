// A rule's maxUpload. What has been spent lives in the state file, so it outlives workers and policies.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "common/policy/policy.hpp"
#include "userspace-proxy/base/destination.hpp"

namespace postern::proxy {

class Recorder;
class Settings;

// What each egress rule's account is known by, or zero for a rule with no budget. That is its name; or, as
// an update may move a rule without one, its hosts and ports and its place among the like.
std::vector<std::uint64_t> upload_account_keys(const Policy& policy);
// Likewise for llm.maxTokens, whose accounts lie among those.
std::vector<std::uint64_t> token_account_keys(const Policy& policy);

// A view for one moment: it must not be kept across a change of settings.
class UploadBudget {
 public:
  // Without a limit.
  UploadBudget() = default;
  UploadBudget(const Settings& settings, Recorder& recorder, const EgressRule& rule);

  bool covers(std::uint64_t bytes) const;
  // All or nothing, and before the bytes are sent: a crash may waste some, and never grants more.
  bool spend(std::uint64_t bytes) const;
  Fault refusal() const;

 private:
  bool fits(std::uint64_t spent, std::uint64_t bytes) const;

  std::optional<std::uint64_t> limit_;
  std::atomic<std::uint64_t>* spent_ = nullptr;  // null too if the state file has no account left
};

}  // namespace postern::proxy
