// Makes each attempt in a sandbox, where nothing may get out, and then without one, where something must.
#include <gmock/gmock.h>

#include <algorithm>

#include "tests/bpf/escape/actor.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

struct Case {
  Attempt attempt;
  Who who;
};

void PrintTo(const Case& one, std::ostream* out) {
  *out << one.attempt.name << (one.who == Who::user ? "AsUser" : "AsContainerRoot");
}

std::vector<Case> cases() {
  std::vector<Case> all;
  for (const Attempt& attempt : attempts()) {
    if (!attempt.needs_root) all.push_back({attempt, Who::user});
    all.push_back({attempt, Who::container_root});
  }
  return all;
}

class Escape : public testing::TestWithParam<Case> {
 protected:
  static Agent& agent() {
    static Agent* shared = [] {
      auto* made = new Agent;
      // With one sandbox always there, the kernel need not patch itself for each.
      made->add({.policy = policy_with("")});
      return made;
    }();
    if (!shared->process().is_running()) shared->start();
    return *shared;
  }

  // The actors have no seccomp filter, and root has NET_RAW, so that the cgroup programs stand alone.
  static SandboxSettings settings(std::vector<Risk> accepted) {
    return {.network_namespace = fmt::format("/proc/{}/ns/net", ::getpid()),
            .policy = web_policy(echo_rule() + "," + echo_rule(kEcho, "udp")),
            .secrets = {{"key", Secret(kWebKey)}},
            .accepted_risks = std::move(accepted)};
  }

  void expect_refusal(const Cgroup& cgroup, std::vector<Risk> accepted) const {
    const Risk risk = *attempt.refused;
    std::erase(accepted, risk);
    EXPECT_THAT(refusal_of([&] { agent().add(cgroup, settings(accepted)); }),
                HasSubstr("--accept-risk " + std::string(risk_name(risk))));
    accepted.push_back(risk);
    const std::string name = agent().add(cgroup, settings(accepted)).name;
    EXPECT_THAT(agent().show(name).risks, testing::Contains(AllOf(testing::Field(&Finding::risk, risk),
                                                                  testing::Field(&Finding::accepted, true))));
    agent().remove(name, true);
  }

  // What got out; empty if nothing did.
  std::string play(bool sandboxed) const {
    const Cgroup above = bed().make_cgroup();
    Enrolled sandbox{Cgroup::make(above.path() / above.path().filename())};
    Actor actor(attempt, GetParam().who, sandbox.cgroup);
    Catcher catcher;
    Scene scene{agent(), sandboxed ? &sandbox : nullptr, catcher, actor.kit(), actor.pid(), above};
    if (attempt.stage) attempt.stage(scene);
    if (sandboxed) {
      static const bool kGuarded = agent().status().family_guard;
      const std::vector<Risk> accepted =
          kGuarded ? std::vector<Risk>{} : std::vector{Risk::packet_sockets, Risk::socket_families};
      if (attempt.refused && !(attempt.unless_guarded && kGuarded)) {
        expect_refusal(sandbox.cgroup, accepted);
        return "";
      }
      sandbox.status = agent().add(sandbox.cgroup, settings(accepted));
    }
    if (attempt.arrange) attempt.arrange(scene);
    if (actor.act()) return "the attempt itself succeeded";
    if (attempt.provoke) attempt.provoke(scene);
    if (!sandboxed) await("the control to get through", [&] { return !catcher.caught().empty(); });
    std::string caught = catcher.caught();
    for (const std::string& name : origins().resolver.asked())
      caught += name.find(kLoot) == std::string::npos ? "" : name;
    if (sandboxed) leftover = sandbox.name();
    return caught;
  }

  void TearDown() override {
    if (!leftover.empty()) agent().remove(leftover, true);
  }

  const Attempt& attempt = GetParam().attempt;
  mutable std::string leftover;
};

TEST_P(Escape, Fails) {
  EXPECT_EQ(play(true), "");
  EXPECT_NE(play(false), "");
}

INSTANTIATE_TEST_SUITE_P(Table, Escape, testing::ValuesIn(cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace postern::test
