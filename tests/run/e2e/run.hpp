// One call of `postern run`, against the testbed's origins.
#pragma once

#include <gmock/gmock.h>

#include "tests/support/agent.hpp"

namespace postern::test {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr const char* kKey = "sk-real-0123456789";

struct Call {
  std::string policy = web_policy();
  Words flags;
  Words secrets{"--secret", "key=env:KEY"};
  Words environment{std::string("KEY=") + kKey};
  fs::path audit = bed().make_folder() / "audit.jsonl";

  Command of(const Words& command) const {
    return {Words{bed().postern, "run", "--policy", bed().write(policy, "policy.yaml"), "--audit", audit} +
                origins().flags() + secrets + flags + Words{"--"} + command,
            environment};
  }
  Result script(const std::string& text) const { return execute(of({"sh", "-c", text})); }
};

}  // namespace postern::test
