// `postern flows` and `postern watch`, on real traffic.
#include <pty.h>

#include <csignal>

#include "common/host/process.hpp"
#include "tests/evidence/e2e/evidence.hpp"

namespace postern::test {
namespace {

using testing::SizeIs;

void exchange(int socket, std::size_t bytes) {
  ASSERT_EQ(::send(socket, std::string(bytes, 'x').data(), bytes, 0), bytes);
  for (std::size_t back = 0; back < bytes;) back += receive(socket).size();
}

// One flow of each kind, with sizes that tell them apart.
void make_flows(const Enrolled& sandbox) {
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  look_up(sandbox.cgroup, "nowhere.test");
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, 9)), EPERM);
  for (const auto& [type, address, bytes] :
       {std::tuple(SOCK_STREAM, kOrigin, 1000), {SOCK_DGRAM, kOrigin6, 200}}) {
    const Descriptor socket = socket_in(sandbox.cgroup, type, family_of(at(address, kEcho)));
    ASSERT_EQ(connect_to(socket.get(), at(address, kEcho)), 0);
    exchange(socket.get(), bytes);
  }
  const Descriptor listener = listen_on(at(kInside, 8888), SOCK_STREAM, &sandbox.cgroup);
  const InNamespace outside(bed().outside);
  const Descriptor caller(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ASSERT_EQ(connect_to(caller.get(), at(kInside, 8888)), 0);
  const Descriptor accepted(::accept(listener.get(), nullptr, nullptr));
  ::send(caller.get(), "ask", 3, 0);
  EXPECT_EQ(receive(accepted.get()), "ask");
  ::send(accepted.get(), "answer", 6, 0);
  EXPECT_EQ(receive(caller.get()), "answer");
  // The test's end closes first, so that the port is free at once.
  ::shutdown(caller.get(), SHUT_WR);
  EXPECT_EQ(receive(accepted.get()), "");
}

void expect_flows(const Result& flows, int times) {
  const auto row = [&](Fields wanted, int out, int in) {
    wanted["count"] = std::to_string(times);
    const std::vector<Fields> found = rows_in(flows, wanted);
    ASSERT_THAT(found, SizeIs(1)) << testing::PrintToString(wanted) << flows;
    // TCP may have sent a segment again.
    EXPECT_GE(std::stoi(found[0].at("bytesOut")), out * times) << flows;
    EXPECT_GE(std::stoi(found[0].at("bytesIn")), in * times) << flows;
    if (wanted.contains("protocol")) EXPECT_EQ(std::stoi(found[0].at("bytesOut")), out * times);
  };
  row({{"destination", "api.test:443"}, {"rule", "api"}, {"credentials.0", "model"}, {"verdict", "allow"}}, 0,
      1);
  row({{"destination", "10.99.0.3:9"},
       {"verdict", "deny"},
       {"reason", "address-not-allowed"},
       {"comm", "evidence_tests"}},
      0, 0);
  row({{"destination", "10.99.0.2:7000"}, {"rule", "egress[2]"}}, 1000, 1000);
  row({{"destination", "[fd99::2]:7000"}, {"protocol", "udp"}}, 200, 200);
  row({{"inbound", "true"}, {"port", "8888"}, {"rule", "ingress[0]"}}, 6, 3);
  EXPECT_THAT(rows_in(flows, {{"destination", "nowhere.test"}, {"verdict", "deny"}}), SizeIs(1));
}

TEST(Flows, AreTheSameLiveWithNoAgentAndFromItsLog) {
  Agent agent;
  const Enrolled sandbox =
      agent.add_web(kWebKey, echo_rule() + "," + echo_rule(kEcho, "udp"), "ingress: [{ports: [8888]}]");
  const Enrolled other = agent.add_web(kWebKey);
  make_flows(sandbox);
  await_record(agent.audit, {{"layer", "http"}});
  await_record(agent.audit, {{"host", "nowhere.test"}});
  expect_flows(agent.cli({"flows", "--json"}), 1);

  agent.stop(SIGKILL);
  make_flows(sandbox);
  const rig::Wire stream = start_stream(other.dial_passed(), "pass.test");
  await("the second request",
        [&] { return !rows_in(agent.cli({"flows", "--json"}), {{"rule", "api"}, {"count", "2"}}).empty(); });
  expect_flows(agent.cli({"flows", "--json"}), 2);
  const std::vector<Fields> open = rows_in(agent.cli({"flows", "--json", "--sandbox", other.name()}));
  ASSERT_THAT(open, SizeIs(1));
  EXPECT_EQ(open[0].at("destination") + " " + open[0].at("rule"), "pass.test:443 pass");
  EXPECT_NE(open[0].at("bytesIn"), "0");
  origins().end_streams();

  agent.start();
  agent.remove(sandbox.name());
  agent.remove(other.name(), true);
  EXPECT_EQ(agent.entries_in("flows"), 0);
  expect_flows(postern_says({"flows", "--json", "--from", agent.audit}), 2);
  expect_schema_holds(agent.audit);
  const auto count = [&](const Words& filter) {
    return rows_in(postern_says(Words{"flows", "--json", "--from", "-"} + filter, read_file(agent.audit)))
        .size();
  };
  EXPECT_EQ(count({"--credential", "model"}), 1);
  EXPECT_EQ(count({"--verdict", "deny", "--host", "**.test", "--since", "1h"}), 1);
  EXPECT_EQ(count({"--until", "1h"}), 0);
  const std::string table = postern_says({"flows", "--from", agent.audit}).out;
  const std::size_t line = table.rfind('\n', table.find("api.test:443")) + 1;
  EXPECT_EQ(table.find("api.test:443") - line, table.find("DESTINATION"));
  EXPECT_THAT(table, HasSubstr(":8888 <- 10.99.0."));
}

TEST(Flows, PastTheKernelsRoomAreFoldedAndCostANeighbourNothing) {
  const Agent agent;
  const Enrolled noisy = agent.add_web(kWebKey);
  const Enrolled quiet = agent.add_web(kWebKey);
  const Descriptor socket = socket_in(noisy.cgroup, SOCK_DGRAM);
  for (std::uint16_t port = 1000; port < 1300; ++port)
    EXPECT_EQ(send_to(socket.get(), at(kForbidden, port), ""), EPERM);
  EXPECT_EQ(try_connect(quiet.cgroup, at(kForbidden, 9)), EPERM);
  const Result flows = agent.cli({"flows", "--json"});
  EXPECT_THAT(rows_in(flows, {{"destination", "(others)"}, {"count", "44"}, {"verdict", "deny"}}), SizeIs(1));
  EXPECT_THAT(rows_in(flows, {{"sandbox.name", quiet.name()}, {"port", "9"}}), SizeIs(1));
}

TEST(Flows, ShowARefusedSocketCallLive) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const auto rows = [&](const char* reason) {
    return rows_in(agent.cli({"flows", "--json"}), {{"verdict", "deny"}, {"reason", reason}, {"count", "1"}});
  };
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, 9)), EPERM);
  EXPECT_THAT(rows("socket-type"), IsEmpty());
  EXPECT_EQ(run_in_cgroup(sandbox.cgroup, [] { return ::socket(AF_INET, SOCK_RAW, IPPROTO_ICMP); }), -1);
  await("the refused call", [&] { return !rows("socket-type").empty(); });
  // The kernel's map and the agent's tally both know of this one, and it counts once.
  EXPECT_THAT(rows("address-not-allowed"), SizeIs(1));
}

TEST(Watch, FollowsThroughARestartInColourAndShowsHostileTextAsText) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  int leader = -1;
  int follower = -1;
  ASSERT_EQ(::openpty(&leader, &follower, nullptr, nullptr, nullptr), 0);
  const std::array terminal{Descriptor(leader), Descriptor(follower)};
  const Words watch{bed().postern, "watch", "--state-dir", agent.state};
  const Process coloured({.words = watch, .environment = {"TERM=xterm"}, .terminal = follower});
  const Process plain({watch + Words{"--verdict", "deny"}});
  const Process of_file({{bed().postern, "watch", "--json", "--from", agent.audit}});
  std::string screen;
  const auto await_screen = [&](const std::string& text) {
    await(text, [&] {
      std::array<char, 4096> bytes{};
      if (is_readable(leader))
        screen.append(bytes.data(), std::max<ssize_t>(0, ::read(leader, bytes.data(), bytes.size())));
      return screen.find(text) != std::string::npos;
    });
  };
  await_screen("watching");
  plain.await_output("watching");
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  await_screen("credential=model");
  agent.stop(SIGKILL);
  look_up(sandbox.cgroup, "\x1b]0;owned\x07.test");
  agent.start();
  await_screen("owned");
  plain.await_output("\\x1b]0;owned\\x07");
  EXPECT_THAT(screen, HasSubstr("\x1b[1;31mdeny"));
  EXPECT_THAT(screen, Not(HasSubstr("\x1b]")));
  EXPECT_THAT(plain.out(), Not(testing::AnyOf(HasSubstr("\x1b"), HasSubstr("allow "))));
  await("the follower of the file", [&] {
    try_connect(sandbox.cgroup, at(kForbidden, 9));
    return of_file.out().find(R"("port":9,)") != std::string::npos;
  });
  EXPECT_THAT(postern_says({"flows", "--from", agent.audit}).out, HasSubstr("\\x1b]0;owned\\x07"));
}

TEST(JsonOutput, HoldsNoCommandThatCiWouldObeyAndDecodesToTheSameText) {
  const std::string rule = "##[error]a ##vso[b] ##teamcity[c] ## d";
  const Call call{.policy =
                      web_policy(fmt::format("{{name: '{}', hosts: [api.test], protocol: http}}", rule))};
  ASSERT_EQ(call.script("curl -sS http://api.test/").status, 0);
  const Result flows = postern_says({"flows", "--json", "--from", call.audit});
  EXPECT_THAT(rows_in(flows, {{"rule", rule}}), Not(IsEmpty())) << flows;
  const Result explained =
      postern_says({"policy", "explain", "--json", bed().write(call.policy), "GET", "http://api.test/"});
  EXPECT_EQ(flatten(explained.out)["rule"], rule);
  for (const std::string& output : {flows.out, explained.out})
    EXPECT_THAT(output, HasSubstr(R"(#\u0023[error]a #\u0023vso[b] #\u0023teamcity[c] ## d)"));
}

}  // namespace
}  // namespace postern::test
