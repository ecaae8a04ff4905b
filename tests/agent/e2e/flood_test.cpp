// A sandbox that runs into every limit at once troubles only itself.
#include <gmock/gmock.h>

#include <csignal>
#include <list>
#include <thread>
#include <utility>

#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

void expect_served_and_heard(const Agent& agent, const Enrolled& neighbour, std::uint16_t mark) {
  EXPECT_EQ(neighbour.key_seen(), "the-secret-quiet");
  EXPECT_EQ(try_connect(neighbour.cgroup, at(kForbidden, mark)), EPERM);
  look_up(neighbour.cgroup, fmt::format("denied.n{}", mark));
  await_record(agent.audit,
               {{"sandbox.name", neighbour.name()}, {"layer", "kernel"}, {"port", std::to_string(mark)}});
  await_record(agent.audit, {{"sandbox.name", neighbour.name()}, {"host", fmt::format("denied.n{}", mark)}});
}

TEST(Flood, OfEveryLimitIsRefusedClearlyAndSparesANeighbour) {
  const Agent agent;
  const Enrolled neighbour = agent.add_web("the-secret-quiet");
  const Enrolled noisy = agent.add({.policy = web_policy(R"({hosts: ["*.wild.test"]})"),
                                    .secrets = {{"key", Secret(kWebKey)}},
                                    .limits = {{"connections", 16},
                                               {"streams", 4},
                                               {"headerBytes", 2048},
                                               {"handshakeSeconds", 5},
                                               {"names", 32},
                                               {"events", 20},
                                               {"memoryMiB", 32}}});
  const auto await_refusal = [&](const char* reason) {
    EXPECT_THAT(await_record(agent.audit, {{"sandbox.name", noisy.name()}, {"reason", reason}})["hint"],
                HasSubstr("limits."));
  };
  std::list<rig::Wire> held;
  rig::Wire large = noisy.dial_api();
  EXPECT_EQ(get(large, "api.test", "/" + std::string(4096, 'a')).status(), 431);
  await_refusal("header-limit");
  for (int stream = 0; stream < 4; ++stream) held.push_back(start_stream(noisy.dial_api(), "api.test"));
  EXPECT_THAT(noisy.key_seen(), HasSubstr("stream-limit"));
  for (int name = 0; name < 32; ++name)
    EXPECT_TRUE(look_up(noisy.cgroup, fmt::format("n{}.wild.test", name)).address);
  EXPECT_EQ(look_up(noisy.cgroup, "one-more.wild.test").code, rig::Rcode::server_failure);
  await_refusal("name-limit");
  const Endpoint api{look_up(noisy.cgroup, "api.test").address.value(), 443};
  for (int silent = 0; silent < 32; ++silent)
    connect_to(held.emplace_back(socket_in(noisy.cgroup, SOCK_STREAM)).fd(), api);
  await_refusal("connection-limit");
  await_refusal("handshake-timeout");

  std::atomic<int> rounds = 0;
  std::jthread flood([&, stream = socket_in(noisy.cgroup, SOCK_STREAM | SOCK_NONBLOCK),
                      datagrams = socket_in(noisy.cgroup, SOCK_DGRAM)](const std::stop_token& stop) {
    for (const sockaddr nowhere{AF_UNSPEC}; !stop.stop_requested() && rounds < 2'000'000; ++rounds) {
      send_to(datagrams.get(), at(kForbidden, kEcho), "x");
      send_to(datagrams.get(), at(kForbidden, 53),
              rig::dns_query(fmt::format("n{}.{}.test", rounds.load(), rounds % 2 == 0 ? "wild" : "denied")));
      connect_to(stream.get(), api);
      std::ignore = ::connect(stream.get(), &nowhere, sizeof nowhere);
    }
  });
  await("the flood", [&] { return rounds > 5000; });
  for (std::uint16_t mark = 1; mark <= 10; ++mark) expect_served_and_heard(agent, neighbour, mark);
  await_record(agent.audit, {{"sandbox.name", noisy.name()}, {"action", "events-dropped"}});
  EXPECT_THAT(records_in(agent.audit, {{"sandbox.name", neighbour.name()}, {"action", "events-dropped"}}),
              testing::IsEmpty());
  EXPECT_EQ(agent.show(noisy.name()).worker_restarts, 0);
  origins().end_streams();
}

// The events of these lookups would fill the worker's ring twice.
constexpr int kLongLookups = 6000;

void look_up_long_names(const Enrolled& sandbox, std::atomic<int>& answered) {
  for (; answered < kLongLookups; ++answered)
    look_up(sandbox.cgroup, fmt::format("{0:a<60}.{0:b<60}.{0:c<60}.{0:d<50}.n{0}", answered.load()));
}

TEST(Flood, WaitsForAnAgentThatLagsAndLosesNoEvent) {
  Agent agent;
  const Enrolled noisy = agent.add({.policy = policy_with(""), .limits = {{"events", 2000}}});
  std::atomic<int> answered = 0;
  ::kill(agent.manager(), SIGSTOP);
  std::thread flood([&] { look_up_long_names(noisy, answered); });
  for (int before = -1; std::exchange(before, answered.load()) < answered || answered == 0;)
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  ::kill(agent.manager(), SIGCONT);
  flood.join();
  look_up(noisy.cgroup, "last.name");
  await_record(agent.audit, {{"host", "last.name"}});
  EXPECT_EQ(records_in(agent.audit, {{"layer", "dns"}}).size(), kLongLookups + 1);
}

TEST(Flood, GoesOnPastAnAgentThatIsStuckAndCountsWhatIsLost) {
  Agent agent;
  const Enrolled noisy = agent.add({.policy = policy_with(""), .limits = {{"events", 2000}}});
  std::atomic<int> answered = 0;
  ::kill(agent.manager(), SIGSTOP);
  look_up_long_names(noisy, answered);
  ::kill(agent.manager(), SIGCONT);
  const std::uint64_t dropped =
      std::stoull(await_record(agent.audit, {{"action", "events-dropped"}})["count"]);
  await("the events that had room",
        [&] { return records_in(agent.audit, {{"layer", "dns"}}).size() + dropped == kLongLookups; });
}

TEST(Flood, WhileTheAgentIsAwayLeavesRoomForANeighboursDenials) {
  Agent agent;
  const Enrolled neighbour = agent.add_web("the-secret-quiet");
  const Enrolled noisy = agent.add({.policy = policy_with(""), .limits = {{"events", 2000}}});
  const Descriptor socket = socket_in(noisy.cgroup, SOCK_DGRAM);
  agent.stop(SIGKILL);
  // Several times what the ring holds.
  constexpr std::uint64_t kDenials = 200'000;
  for (std::uint64_t denial = 0; denial < kDenials; ++denial)
    ASSERT_EQ(send_to(socket.get(), at(kForbidden, kEcho), ""), EPERM);
  EXPECT_EQ(try_connect(neighbour.cgroup, at(kForbidden, 1)), EPERM);
  agent.start();
  await_record(agent.audit, {{"sandbox.name", neighbour.name()}, {"layer", "kernel"}});
  const std::uint64_t dropped =
      std::stoull(await_record(agent.audit, {{"action", "events-dropped"}})["count"]);
  EXPECT_EQ(records_in(agent.audit, {{"sandbox.name", noisy.name()}, {"layer", "kernel"}}).size() + dropped,
            kDenials);
}

}  // namespace
}  // namespace postern::test
