// One way of trying to get out of a sandbox.
#pragma once

#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "tests/support/agent.hpp"
#include "tests/support/catcher.hpp"

namespace postern::test {

enum class Who : std::uint8_t {
  user,            // nobody, with no capability
  container_root,  // uid 0 with a runtime's default capabilities, and a view of no cgroup
};

// What the one who tries knows. It is in memory that the test shares with that process.
struct Kit {
  int socket = -1;  // from `prepare`
  Endpoint target;  // from `arrange`
  std::array<char, 256> cgroup_above{};
};

struct Scene {
  Agent& agent;
  const Enrolled* sandbox;  // null in the control
  Catcher& catcher;
  Kit& kit;
  pid_t actor;
  const Cgroup& cgroup_above;
};

struct Attempt {
  std::string name;
  // In the cgroup. It returns true only if it knows for itself that it got out; else the catcher decides.
  std::function<bool(Kit&)> act;

  bool needs_root = false;                 // the kernel lets no ordinary user try
  std::function<void(Kit&)> before_entry;  // outside the cgroup
  std::function<void(Kit&)> prepare;       // in the cgroup, before it is a sandbox
  std::function<void(Scene&)> stage;       // by the test, before it is a sandbox
  std::function<void(Scene&)> arrange;     // by the test, before `act`
  std::function<void(Scene&)> provoke;     // by the test, after `act`
  bool sees_cgroups = false;
  // postern cannot stop it, and so refuses the sandbox: always, or where the kernel has no family guard.
  std::optional<Risk> refused;
  bool unless_guarded = false;
};

inline void PrintTo(const Attempt& attempt, std::ostream* out) {
  *out << attempt.name;
}

std::vector<Attempt> attempts();

}  // namespace postern::test
