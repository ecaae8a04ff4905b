// What the template process is told, in order to fork a worker.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace postern {

// Each live worker writes events to a lane of its own: one serves while the one that it replaced drains.
constexpr std::uint32_t kLanes = 2;

// The template is `postern-proxy`, run as root with no arguments and this stream socket to the agent. It
// exits when the socket closes; its workers go on.
constexpr int kTemplateSocket = 3;

// The descriptors of a spawn message, in order. The last two are absent where there is no IPv6 loopback.
enum class SpawnDescriptor : std::uint8_t {
  cgroup,          // the worker is born in it
  dial_namespace,  // the network namespace that it dials from
  state_file,
  control,  // a listening Unix stream socket; each new connection is the agent, and replaces the last
  tcp4,
  udp4,
  tcp6,
  udp6,
};

// A worker keeps each listener at this number plus its SpawnDescriptor, where a new agent fetches it.
constexpr int kWorkerDescriptorBase = 3;

struct Spawn {
  std::uint64_t sandbox = 0;  // the cgroup ID
  std::uint32_t lane = 0;     // of the state file
  std::uint32_t memory_mib = 0;
};

std::string encode(const Spawn& spawn);
// Throws Error.
Spawn decode_spawn(std::string_view body);

}  // namespace postern
