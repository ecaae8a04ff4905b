#include "userspace-proxy/spawn.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "common/cgroup_fork.hpp"
#include "common/confinement/confinement.hpp"
#include "common/messages/channel.hpp"
#include "userspace-proxy/base/state_writer.hpp"
#include "userspace-proxy/tls/warm_up.hpp"
#include "userspace-proxy/worker.hpp"

namespace postern::proxy {
namespace {

constexpr std::chrono::seconds kTimeout{30};
constexpr std::uint32_t kMinMemoryMib = 16;
constexpr std::size_t kWithoutIpv6 = static_cast<std::size_t>(SpawnDescriptor::tcp6);
constexpr std::size_t kWithIpv6 = static_cast<std::size_t>(SpawnDescriptor::udp6) + 1;

constexpr int place_of(SpawnDescriptor which) {
  return kWorkerDescriptorBase + static_cast<int>(which);
}
constexpr int kReportPlace = place_of(SpawnDescriptor::udp6) + 1;

// Puts each descriptor in its place and closes all others. The place of an absent listener gets /dev/null,
// so that an agent never finds some other socket there. `report` stays valid throughout.
void arrange(const std::vector<Descriptor>& descriptors, int& report) {
  const auto out_of_the_way = [](int fd) {
    return check(::fcntl(fd, F_DUPFD, kReportPlace + 1), "copy a descriptor");
  };
  report = out_of_the_way(report);
  std::array<int, kWithIpv6> copies{};
  copies.fill(STDIN_FILENO);
  for (std::size_t i = 0; i < descriptors.size(); ++i) copies[i] = out_of_the_way(descriptors[i].get());
  for (int place = kWorkerDescriptorBase; const int copy : copies)
    check(::dup2(copy, place++), "place a descriptor");
  report = check(::dup2(report, kReportPlace), "place a descriptor");
  check(::close_range(kReportPlace + 1, ~0U, 0), "close the template's descriptors");
}

Listeners take_listeners(bool with_ipv6) {
  Listeners listeners{.control = Descriptor(place_of(SpawnDescriptor::control))};
  listeners.tcp.emplace_back(place_of(SpawnDescriptor::tcp4));
  listeners.udp.emplace_back(place_of(SpawnDescriptor::udp4));
  if (with_ipv6) {
    listeners.tcp.emplace_back(place_of(SpawnDescriptor::tcp6));
    listeners.udp.emplace_back(place_of(SpawnDescriptor::udp6));
  }
  return listeners;
}

void tell_template(int& report, MessageType type, std::string_view text) {
  if (report < 0) return;
  Channel(Descriptor(std::exchange(report, -1)), {}).send(type, text, kTimeout);
}

// It never returns, so nothing of the template's is destroyed or run again.
[[noreturn]] void become_worker(const Spawn& spawn, const std::vector<Descriptor>& descriptors,
                                const Inheritance& inheritance, int report) noexcept {
  try {
    arrange(descriptors, report);
    check(::setsid(), "start the worker's session");
    check(::setns(place_of(SpawnDescriptor::dial_namespace), CLONE_NEWNET),
          "enter the network namespace to dial from");
    ::prctl(PR_SET_NAME, "postern-worker");
    reseed_random();
    StateWriter state(place_of(SpawnDescriptor::state_file), spawn.lane);
    check(::close_range(place_of(SpawnDescriptor::cgroup), place_of(SpawnDescriptor::state_file), 0),
          "close the worker's inputs");
    confine(spawn.memory_mib, inheritance.filter);

    EventLoop loop;
    const Worker worker(loop, spawn.sandbox, take_listeners(descriptors.size() == kWithIpv6), state,
                        inheritance.roots, origin_from_kernel);
    tell_template(report, MessageType::done, {});
    loop.run();
    ::_exit(0);
  } catch (const std::exception& error) {
    tell_template(report, MessageType::failed, error.what());
  }
  ::_exit(1);
}

}  // namespace

void spawn_worker(const Spawn& spawn, const std::vector<Descriptor>& descriptors,
                  const Inheritance& inheritance) {
  if (descriptors.size() != kWithoutIpv6 && descriptors.size() != kWithIpv6) {
    throw Error("a spawn message has {} descriptors instead of {} or {}", descriptors.size(), kWithoutIpv6,
                kWithIpv6);
  }
  if (spawn.memory_mib < kMinMemoryMib) {
    throw Error("limits.memoryMiB is {}, and a worker needs at least {}", spawn.memory_mib, kMinMemoryMib);
  }
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
        "make a socket for the worker's report");
  Descriptor far(ends[1]);
  Channel reports(Descriptor(ends[0]), {.body_bytes = 4096});

  const Forked child =
      fork_into_cgroup(descriptors[static_cast<std::size_t>(SpawnDescriptor::cgroup)].get(), "of the worker");
  if (child.pid == 0) become_worker(spawn, descriptors, inheritance, far.get());
  far.reset();

  std::string failure;
  try {
    const Message report = reports.receive(kTimeout);
    if (report.type == MessageType::done) return;
    failure = report.body.reveal();
  } catch (const Error& error) {
    failure = fmt::format("the worker did not come up: {}", error.what());
  }
  ::syscall(SYS_pidfd_send_signal, child.process.get(), SIGKILL, nullptr, 0);
  throw Error("{}", failure);
}

}  // namespace postern::proxy
