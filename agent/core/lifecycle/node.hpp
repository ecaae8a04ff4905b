// Every sandbox of one machine, and what they share. `postern run` and the agent are both fronts to it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agent/core/datapath/socket/kernel_events.hpp"
#include "agent/core/leases/ledger.hpp"
#include "agent/core/lifecycle/sandbox.hpp"

namespace postern {

class NotFound : public Error {
 public:
  using Error::Error;
};

// Removes a node's directories, mounts and worker cgroup. It must have no sandbox that is still enforced.
void dismantle_node(const NodeSettings& settings);

// The caller holds the lock that makes it the only one with these directories. Destroying it leaves every
// sandbox enforced, and served.
class Node {
 public:
  // Adopts what an earlier agent left. If any of that is in a form that this binary cannot read, it
  // throws before it changes anything.
  Node(EventLoop& loop, NodeSettings settings, AuditLog& audit);

  // A failure leaves the cgroup as it was. So does StillMinting, after which the caller asks again.
  Sandbox& add(SandboxSettings settings, pid_t caller = 0);
  // By name or ID; throws NotFound.
  Sandbox& find(std::string_view key);
  // Closes the sandbox. Its programs stay until its cgroup is empty, unless `force`. True if it is gone.
  bool remove(Sandbox& sandbox, bool force);
  // The cluster's own ranges, which the address guard takes for private from now on, also after a restart.
  void set_cluster_ranges(std::vector<Cidr> ranges);
  // Throws StillSurveying until the sandbox with this ID, or with 0 every one, is_surveyed_since() then.
  void require_surveyed(std::uint64_t id, SurveyClock::time_point since);
  // These check first, so they never call healthy what is not. The risks are those of the latest survey.
  SandboxStatus status(std::string_view key);
  NodeStatus status();
  // Records the kernel's waiting events.
  void collect();
  // And all that the workers have written, of which they give notice only in batches.
  void collect_all();
  const std::map<std::uint64_t, std::unique_ptr<Sandbox>>& sandboxes() const { return sandboxes_; }
  Ledger& ledger() { return ledger_; }
  const AuditLog& audit() const { return facilities_.audit; }
  bool empty() const { return sandboxes_.empty() && strays_.empty(); }

 private:
  struct Inheritance {
    std::uint64_t id;
    std::optional<Record> record;
  };

  static std::vector<Inheritance> read_inheritance(const NodeSettings& settings);
  void recall_cluster_ranges();
  void adopt_all();
  void require_enrollable(const Cgroup& cgroup, const std::string& name);
  bool check(Sandbox& sandbox, Surroundings& surroundings);
  void check_all();
  // Checks up to `most` sandboxes, from the ID `first` on. Returns the next ID, or 0 after the last.
  std::uint64_t check_some(std::uint64_t first, std::size_t most);
  void erase(Sandbox& sandbox, std::string_view why);
  void record_kernel_event(std::uint64_t id, const FlowEvent& event);
  void account_for_traffic();
  void watch_events();
  void schedule_check(std::uint64_t first = 0);

  NodeSettings settings_;
  std::vector<Cidr> given_local_addresses_;  // by the operator
  std::vector<Inheritance> inheritance_;
  WorkerTemplate worker_template_;
  Cgroup worker_cgroup_;
  Programs programs_;
  Descriptor network_namespace_;
  std::string public_roots_;
  Ledger ledger_;
  TableShares table_shares_;
  Admissions admissions_;
  Facilities facilities_;
  std::map<std::uint64_t, std::unique_ptr<Sandbox>> sandboxes_;
  std::vector<std::uint64_t> strays_;  // enforced by pinned links, with no record
  KernelEvents events_;
  Watch event_watch_;
  Timer check_timer_;
  unsigned checks_ = 0;
};

}  // namespace postern
