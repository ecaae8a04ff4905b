// The commands under `postern policy`.
#include "agent/cli/commands.hpp"
#include "agent/policy/check.hpp"

namespace postern {

void add_policy_commands(const Command& root) {
  struct Flags {
    std::string file;
    Texts parameters;
    bool json = false;
  };
  const auto flags = std::make_shared<Flags>();
  const Command policy = root.group("policy", "Work with policy files");
  const Command check = policy.add("check", "Say whether a policy is valid, and what it needs", [flags] {
    return check_policy(flags->file, read_assignments(flags->parameters, "--set"), flags->json);
  });
  check.word("file", "FILE", flags->file, "The EgressPolicy");
  check.repeated("--set", "NAME=VALUE", flags->parameters, "A parameter of the policy");
  check.toggle("--json", flags->json, "Print JSON");
}

}  // namespace postern
