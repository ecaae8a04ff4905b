// Puts sandboxes under the kernel programs, and sets what those allow. A sandbox goes by its cgroup's ID.
#pragma once

#include <stop_token>

#include "agent/core/datapath/kernel_datapath.hpp"
#include "agent/core/datapath/packet/pod_link.hpp"
#include "agent/core/requests/permits.hpp"
#include "agent/core/requests/pods.hpp"
#include "agent/core/requests/workers.hpp"
#include "agent/core/survey/witness.hpp"

namespace postern::core {

using OpenDatapath = std::function<decltype(open_kernel_datapath)>;

struct NodeFacts {
  pid_t pid = 0;  // the core's
  bool has_family_guard = false;
  Descriptor network_namespace;  // the agent's, from which workers dial
  EventRing events;
};

struct CheckOrder {
  bool follows_witness = false;
  pid_t init = 0;
  bool reads_resolver = false;
};

// All that the routine check needs, in one reply.
struct Checkup {
  bool exists = false;
  std::string failure;                // why the programs could not be restored
  std::vector<std::string> repaired;  // as from ensure()
  std::string witness_trouble;
  std::string resolver_version;
  std::uint64_t events_dropped = 0;
};

// All that the core keeps for one sandbox.
struct HeldSandbox {
  Cgroup cgroup;
  Cgroup worker_cgroup;
  std::optional<Stack> stack;
  std::unique_ptr<Enforcement> enforcement;
  Witness witness;
  std::array<std::stop_source, 2> surveys;  // the latest routine one, and the latest for a change
  // For a gated pod: the device of each network namespace, by its number, as it was before the runtime took
  // its addresses; and the process that is the sandbox.
  std::map<std::uint64_t, std::optional<PodLink>> links;
  pid_t holder = 0;
};

// Enforcement and Datapath describe the requests that have the same names.
class Kernel {
 public:
  Kernel(const CoreSettings& settings, const Permits& permits, const Pods& pods, const Workers& workers,
         OpenDatapath open_datapath);

  // Loads the programs, and takes over what is pinned. It comes before any other.
  NodeFacts open();
  // Takes any name that Cgroup::locate() does. Throws Error unless hold() would take the cgroup.
  CgroupInfo admit(const fs::path& name) const;
  // It attaches nothing yet. For a sandbox that is held already, it changes the stack.
  void hold(std::uint64_t sandbox, const fs::path& cgroup, std::optional<Stack> stack);
  // Of the paths that are permitted now, these stay so.
  void keep_permits(std::uint64_t sandbox, std::vector<fs::path> paths);
  std::vector<std::string> ensure(std::uint64_t sandbox) { return held(sandbox).enforcement->ensure(); }
  Checkup check(std::uint64_t sandbox, const CheckOrder& order);

  void stage(std::uint64_t sandbox, const std::vector<TableEntry>& entries, bool is_new);
  void discard(std::uint64_t sandbox) { held(sandbox).enforcement->discard(); }
  // With no listeners, it steers nowhere. If it `awaits` a namespace, calls wait while nobody listens.
  void activate(std::uint64_t sandbox, std::vector<Descriptor> listeners, bool awaits, std::uint32_t events);
  void deny_all(std::uint64_t sandbox, std::uint32_t events) { held(sandbox).enforcement->deny_all(events); }
  // Returns whether the cgroup has processes, whose connections a survey must then reset.
  bool reset_connections(std::uint64_t sandbox);
  Listeners open_listeners(std::uint64_t sandbox, const Descriptor& network_namespace, bool awaits);
  std::optional<Listeners> recover_listeners(std::uint64_t sandbox, std::uint32_t lane);

  // Also kills its workers, and waits for them. It need not be held.
  void release(std::uint64_t sandbox);
  // Also kills the workers of all that is not held.
  std::vector<std::uint64_t> close_unclaimed();
  bool is_attached(std::uint64_t sandbox) const { return datapath().is_attached(sandbox); }
  bool repair() { return datapath().repair(); }
  KernelCounters counters(std::uint64_t sandbox) const { return datapath().counters(sandbox); }
  KernelFlows direct_flows(const std::vector<std::uint64_t>& ids) const {
    return datapath().direct_flows(ids);
  }

  // The rest are no requests. The first two throw Error if there is none.

  HeldSandbox& held(std::uint64_t sandbox);
  Datapath& datapath() const;
  bool is_held(std::uint64_t sandbox) const { return held_.contains(sandbox); }

 private:
  void require_enrollable(const Cgroup& cgroup) const;
  void remove_workers(std::uint64_t sandbox) const;

  const CoreSettings& settings_;
  const Permits& permits_;
  const Pods& pods_;
  const Workers& workers_;
  OpenDatapath open_datapath_;
  std::unique_ptr<Datapath> datapath_;
  std::map<std::uint64_t, HeldSandbox> held_;
};

}  // namespace postern::core
