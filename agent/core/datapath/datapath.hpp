// All that a sandbox's life asks of the kernel. socket/ does it with programs on the sandbox's cgroup, and
// packet/ with programs on its pod's device.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/core/datapath/listeners.hpp"
#include "agent/core/datapath/socket/kernel_flows.hpp"
#include "agent/core/datapath/socket/rules.hpp"
#include "agent/core/datapath/socket/socket_search.hpp"
#include "agent/core/datapath/stack.hpp"
#include "common/host/cgroup.hpp"

namespace postern {

struct PodLink;

struct KernelCounters {
  std::uint64_t allowed = 0;
  std::uint64_t denied = 0;
  std::uint64_t events_dropped = 0;
};

// The ring of the kernel's events. Whoever has the map can read them, with no privilege.
struct EventRing {
  Descriptor map;
  std::uint32_t bytes = 0;
};

struct Steering {
  const Listeners* listeners = nullptr;
  // If not 0, calls wait while nobody listens. Until there are listeners, they are steered to this port.
  std::uint16_t awaited_port = 0;
};

// What the kernel holds for one sandbox. Destroying it leaves the kernel as it is. Each call may throw Error.
class Enforcement {
 public:
  virtual ~Enforcement() = default;

  // Attaches, upgrades or restores what is needed, and returns the names of what was absent or wrong. A
  // cgroup that was not enforced before is closed from here on.
  virtual std::vector<std::string> ensure() = 0;

  // Prepares a policy, which decides nothing yet. One that `is_new` must fit the sandbox's share of the
  // kernel.
  virtual void stage(const std::vector<TableEntry>& entries, bool is_new) = 0;
  virtual void discard() = 0;
  // The commit point of the staged policy.
  virtual void activate(const Steering& steering, std::uint32_t events_per_second) = 0;
  virtual void deny_all(std::uint32_t events_per_second) = 0;
  // Frees the policy that was replaced. It stays a while, for programs that are mid-decision.
  virtual void retire() = 0;
  // Frees all of its policies, once it has been released.
  virtual void forget() = 0;
  // Tells the sandbox of the connections that the policy in force has cut, unless a survey does that.
  virtual void reset_connections() {}

  // On `port` if it is free, else on any. `link`, if not null, is the namespace's device as it was read
  // earlier.
  virtual Listeners open_listeners(const Descriptor& network_namespace, std::uint16_t port,
                                   const PodLink* link) = 0;
  // Copies them from a running worker, which is not trusted. Nothing if it has lost any.
  virtual std::optional<Listeners> recover_listeners(pid_t worker) = 0;
  // For a survey; nothing if this datapath sees no sockets. With `finds_stale`, it also finds the connections
  // that an earlier policy approved.
  virtual std::optional<SocketSearch> search_sockets(bool finds_stale) const = 0;
};

// What the kernel holds for a node. It takes over what an earlier agent left.
class Datapath {
 public:
  virtual ~Datapath() = default;

  // Changes nothing yet. Both cgroups must outlive the result.
  virtual std::unique_ptr<Enforcement> enforce(const Cgroup& sandbox, const Cgroup& worker,
                                               std::optional<Stack> stack) = 0;
  // Once, at the start: closes what an earlier agent enforced and enforce() has not taken over, and names it.
  virtual std::vector<std::uint64_t> close_unclaimed() = 0;
  virtual bool is_attached(std::uint64_t sandbox) const = 0;
  // Ends enforcement, and forgets the sandbox's counters.
  virtual void release(std::uint64_t sandbox) = 0;
  // Restores what all sandboxes share. True if that was needed.
  virtual bool repair() = 0;

  virtual bool has_family_guard() const = 0;
  virtual KernelCounters counters(std::uint64_t sandbox) const = 0;
  // The flows of those of the sandboxes that have any that no worker sees.
  virtual KernelFlows direct_flows(const std::vector<std::uint64_t>& sandboxes) const = 0;
  virtual EventRing events() const = 0;
};

}  // namespace postern
