// Learn mode on the real kernel, and the policy that comes of it.
#include "tests/evidence/e2e/evidence.hpp"

namespace postern::test {
namespace {

constexpr const char* kNarrowSpec =
    "credentials: [{name: model, secret: key}], deny: [{hosts: [forged.test]}], egress: [{name: api, hosts: "
    "[api.test],"
    " http: [{paths: [/learn/known]}], inject: [{credential: model, header: x-api-key}]}]";
constexpr const char* kWork =
    "set -e; curl -fsS https://api.test/learn/known https://api.test/learn/new https://pass.test/ "
    "http://pass.test/plain;"
    " bash -c 'exec 3<>/dev/tcp/echo.test/7000; echo hello >&3; head -n 1 <&3'";

TEST(Learn, GivesAPolicyUnderWhichTheSameRunHasNoDenialAndNoMoreIsOpen) {
  const Call enforcing{.policy = policy_with(kNarrowSpec)};
  const Result refused = enforcing.script(kWork);
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.err, HasSubstr("- {hosts: [api.test], http: [{methods: [GET], paths: [/learn/new]}]}"));
  EXPECT_THAT(refused.err, HasSubstr("- {hosts: [pass.test], name: \"unreviewed: pass.test port 443"));
  EXPECT_THAT((Call{.policy = enforcing.policy, .flags = {"--quiet"}}.script(kWork).err),
              Not(HasSubstr("postern:")));

  const Call learning{.policy = policy_with(std::string("mode: learn, ") + kNarrowSpec)};
  const Result learnt = learning.script(std::string(kWork) + "; ! curl -s https://forged.test/");
  ASSERT_EQ(learnt.status, 0) << learnt;
  EXPECT_THAT(learnt.err, HasSubstr("LEARN MODE"));
  EXPECT_THAT(origins().requests("/learn/known").back(), HasSubstr(kKey));
  EXPECT_THAT(origins().requests("/learn/new").at(0), Not(HasSubstr(kKey)));
  await_record(learning.audit,
               {{"verdict", "would-deny"}, {"reason", "request-not-allowed"}, {"path", "/learn/new"}});
  await_record(learning.audit, {{"verdict", "would-deny"}, {"layer", "tcp"}, {"port", "7000"}});
  await_record(learning.audit, {{"verdict", "deny"}, {"reason", "denied-by-rule"}, {"host", "forged.test"}});
  expect_schema_holds(learning.audit);

  const Result changed =
      postern_says({"policy", "suggest", "--policy", bed().write(learning.policy), learning.audit});
  EXPECT_THAT(changed.err, HasSubstr("still denied: once, forged.test"));
  const Call tight{.policy = changed.out};
  const Result again = tight.script(kWork);
  EXPECT_EQ(again.status, 0) << again << changed;
  EXPECT_EQ(again.err, "");
  EXPECT_THAT(origins().requests("/learn/known").back(), HasSubstr(kKey));
  EXPECT_THAT(tight.script("curl -s https://api.test/learn/other http://pass.test/other").out,
              testing::ContainsRegex("request-not-allowed(.|\n)*request-not-allowed"));

  const Call fresh{.policy = postern_says({"policy", "suggest", learning.audit}).out, .secrets = {}};
  EXPECT_THAT(fresh.policy, HasSubstr("it had the credential model"));
  const Result from_nothing = fresh.script(kWork);
  EXPECT_EQ(from_nothing.status, 0) << from_nothing << fresh.policy;
  EXPECT_EQ(from_nothing.err, "");
}

TEST(Learn, OpensPublicAddressesAndNoPrivateOneAndStatusSaysSo) {
  // The testbed holds this address itself, and has no route to the real one.
  constexpr const char* kPublic = "11.22.33.44";
  shell(fmt::format("ip address add {}/32 dev lo", kPublic), bed().outside.get());
  shell(fmt::format("ip route add {}/32 via {}", kPublic, kOrigin));
  const Descriptor server = [&] {
    const InNamespace outside(bed().outside);
    return listen_on(at(kPublic, 4000));
  }();
  origins().resolver.set("public.test", {kPublic}, 60);
  origins().resolver.set("private.test", {kForbidden}, 60);

  const Agent agent;
  const Enrolled sandbox = agent.add({.policy = policy_with("mode: learn"),
                                      .resolvers = std::vector{origins().resolver.endpoint()},
                                      .search_domains = Words{"team.svc.test"}});
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kPublic, 4000)), 0);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);
  await_record(agent.audit,
               {{"verdict", "would-deny"}, {"reason", "address-not-allowed"}, {"address", kPublic}});
  EXPECT_EQ(look_up(sandbox.cgroup, "public.test.team.svc.test").address, std::nullopt);
  const Descriptor direct(::accept(server.get(), nullptr, nullptr));
  const rig::Wire named = dial(sandbox.cgroup, "public.test", 4000);
  await("the worker's dial", [&] { return is_readable(server.get()); });
  const rig::Wire guarded = dial(sandbox.cgroup, "private.test", kEcho);
  await_record(agent.audit, {{"verdict", "deny"}, {"reason", "private-address"}, {"host", "private.test"}});
  EXPECT_THAT(agent.cli({"status"}).out, testing::AllOf(HasSubstr("LEARN MODE"), HasSubstr("LEARNING")));

  agent.update(sandbox.name(), {.policy = policy_with("")});
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kPublic, 4000)), EPERM);
  EXPECT_THAT(agent.cli({"status"}).out, Not(HasSubstr("LEARN")));
  EXPECT_EQ(await_record(agent.audit, {{"action", "update"}})["resolvedPolicy.mode"], "enforce");
}

}  // namespace
}  // namespace postern::test
