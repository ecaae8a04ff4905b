// What a worker could do if the sandbox took it over. Its system calls are tried in
// tests/userspace-proxy/confinement.
#include <fcntl.h>
#include <gmock/gmock.h>

#include <csignal>
#include <cstring>
#include <random>

#include "common/host/process.hpp"
#include "common/messages/channel.hpp"
#include "tests/support/agent.hpp"
#include "tests/support/catcher.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

bool memory_holds(pid_t pid, std::string_view text) {
  const Descriptor memory = open_file(fmt::format("/proc/{}/mem", pid), O_RDONLY);
  const std::string maps = read_file(fmt::format("/proc/{}/maps", pid));
  for (const std::string_view line : split(maps, "\n")) {
    if (split(line, " ")[1][1] != 'w') continue;
    char* rest = nullptr;
    const std::string range(line);
    const std::uint64_t start = std::strtoull(range.c_str(), &rest, 16);
    std::string bytes(std::strtoull(rest + 1, nullptr, 16) - start, '\0');
    if (::pread(memory.get(), bytes.data(), bytes.size(), start) > 0 &&
        ::memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr)
      return true;
  }
  return false;
}

// The worker's end of its connection to the agent.
Descriptor steal_channel(pid_t worker) {
  const Descriptor process = open_process(worker);
  for (const std::string& name : list_directory(fmt::format("/proc/{}/fd", worker))) {
    Descriptor socket = copy_descriptor(process, std::stoi(name));
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    if (::getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
        peer.ss_family == AF_UNIX)
      return socket;
  }
  throw Error("the worker has no channel");
}

std::string frame(std::uint16_t version, MessageType type, std::uint32_t length, std::string_view body = "") {
  const std::array<std::uint32_t, 2> header{version | static_cast<std::uint32_t>(type) << 16U, length};
  return std::string(reinterpret_cast<const char*>(header.data()), sizeof header) + std::string(body);
}

TEST(CompromisedWorker, RunsWithNothingOfItsOwnOrAnothers) {
  const Agent agent;
  const Enrolled first = agent.add_web("secret-of-the-first");
  const Enrolled second = agent.add_web("secret-of-the-second");
  const pid_t worker = *second.status.worker_pid;
  const std::string status = read_file(fmt::format("/proc/{}/status", worker));
  for (const char* line :
       {"CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"}) {
    EXPECT_THAT(status, HasSubstr(line));
  }
  EXPECT_THAT(status, HasSubstr(fmt::format("Uid:\t{}\t", 0x70000000 + worker)));
  EXPECT_THAT(list_directory(fmt::format("/proc/{}/root", worker)), testing::IsEmpty());

  EXPECT_TRUE(memory_holds(worker, "secret-of-the-second"));
  EXPECT_FALSE(memory_holds(worker, "secret-of-the-first"));
  const pid_t origin = std::stoi(status.substr(status.find("PPid:") + 5));
  EXPECT_FALSE(memory_holds(origin, "secret-of-the"));
}

TEST(CompromisedWorker, CannotDialWhatTheGuardForbids) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const Cgroup worker = agent.worker_cgroup(sandbox);
  Catcher catcher;
  const std::array forbidden{at(kForbidden, 443), at(kForbidden6, 443), at(kOrigin, kOtherEcho),
                             at("127.0.0.1", kStrangersPort), at("0.0.0.0", kStrangersPort)};
  for (const Endpoint& target : forbidden) {
    EXPECT_EQ(try_connect(worker, target), EPERM) << target.text();
    EXPECT_EQ(send_to(socket_in(worker, SOCK_DGRAM, family_of(target)).get(), target, kLoot), EPERM)
        << target.text();
  }
  // Nor with the listeners that it holds in the sandbox's own namespace.
  const Descriptor resolver =
      copy_descriptor(open_process(*sandbox.status.worker_pid),
                      kWorkerDescriptorBase + static_cast<int>(SpawnDescriptor::udp4));
  EXPECT_EQ(send_to(resolver.get(), at("127.0.0.1", kStrangersPort), kLoot), EPERM);
  EXPECT_EQ(connect_to(resolver.get(), at(kOrigin, 443)), EPERM);
  EXPECT_EQ(catcher.caught(), "");
  await_record(agent.audit, {{"layer", "kernel"}, {"reason", "private-address"}, {"address", kForbidden}});

  EXPECT_EQ(try_connect(worker, at(kOrigin, 443)), 0);
  for (const Endpoint& target : forbidden) EXPECT_EQ(try_connect(*bed().tools, target), 0) << target.text();
}

TEST(CompromisedWorker, NoMessageHarmsTheAgentOrFetchesASecret) {
  Agent agent;
  const Enrolled neighbour = agent.add_web("secret-of-the-neighbour");
  const std::string spawn = encode(Spawn{.sandbox = neighbour.status.id, .memory_mib = 64});
  for (const std::string& hostile :
       {frame(1, MessageType::spawn, spawn.size(), spawn), frame(1, MessageType::configure, 0),
        frame(1, MessageType::done, 0), frame(1, MessageType::failed, 5, "\x1b[2J\n"),
        frame(1, MessageType::wake, 0xffffffff), frame(99, MessageType::wake, 0),
        frame(1, MessageType{200}, 0), std::string(5000, '\xff')}) {
    const Enrolled sandbox = agent.add_web("the-secret-own");
    const Descriptor channel = steal_channel(*sandbox.status.worker_pid);
    ::kill(*sandbox.status.worker_pid, SIGSTOP);
    ASSERT_TRUE(write_all(channel.get(), hostile));
    // The only answer is the end of the connection, and of the worker.
    EXPECT_EQ(receive(channel.get()), "");
    await("a new worker", [&] {
      const auto pid = agent.show(sandbox.name()).worker_pid;
      return pid && pid != sandbox.status.worker_pid;
    });
    EXPECT_EQ(sandbox.key_seen(), "the-secret-own");
  }
  EXPECT_EQ(agent.show(neighbour.name()).worker_pid, neighbour.status.worker_pid);
  EXPECT_EQ(neighbour.key_seen(), "secret-of-the-neighbour");
}

TEST(CompromisedWorker, NoContentOfItsStateFileHarmsTheAgentOrNamesAnother) {
  Agent agent;
  const Enrolled neighbour = agent.add_web(kWebKey);
  const Enrolled sandbox = agent.add_web(kWebKey);
  ::kill(*sandbox.status.worker_pid, SIGSTOP);
  // What the neighbour's worker wrote is as well-formed a forgery as there can be.
  agent.stop(SIGKILL);
  look_up(neighbour.cgroup, "forged-event.test");
  await("the event", [&] {
    return read_file(agent.files_of(neighbour) / "state").find("forged-event") != std::string::npos;
  });
  std::string content = read_file(agent.files_of(neighbour) / "state");
  const Descriptor file = open_file(agent.files_of(sandbox) / "state", O_WRONLY);
  ASSERT_EQ(::pwrite(file.get(), content.data(), content.size(), 0), content.size());
  ::kill(*sandbox.status.worker_pid, SIGCONT);
  agent.start();
  for (const Enrolled* writer : {&neighbour, &sandbox}) {
    EXPECT_EQ(
        records_in(agent.audit, {{"sandbox.name", writer->name()}, {"host", "forged-event.test"}}).size(), 1);
  }

  std::mt19937 random(1);
  content.resize(8192);
  for (int round = 0; round < 20; ++round) {
    for (char& byte : content) byte = static_cast<char>(random() % 4 == 0 ? random() : 0);
    ASSERT_EQ(::pwrite(file.get(), content.data(), content.size(), 0), content.size());
    agent.show(sandbox.name());
  }
  // Not even its header: the next agent must start, for the other sandboxes' sake.
  agent.stop(SIGKILL);
  agent.start();
  EXPECT_EQ(neighbour.key_seen(), kWebKey);
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  await_record(agent.audit, {{"sandbox.name", neighbour.name()}, {"status", "200"}});
}

}  // namespace
}  // namespace postern::test
