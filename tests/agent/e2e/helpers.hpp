// What several tests of the agent set up.
#pragma once

#include "tests/support/agent.hpp"

namespace postern::test {

inline Words settings_flag(std::string_view yaml) {
  return {"--settings", bed().write(yaml, "agent.yaml")};
}

// A closed sandbox stays only while it has a process.
inline Process occupy(const Enrolled& sandbox) {
  return Process({.words = as_nobody() + Words{"sleep", "600"}, .cgroup = &sandbox.cgroup});
}

}  // namespace postern::test
