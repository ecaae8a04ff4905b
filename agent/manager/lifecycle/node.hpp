// Every sandbox of one machine, and what they share. `postern run` and the agent are both fronts to it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agent/manager/lifecycle/sandbox.hpp"

namespace postern {

class NotFound : public Error {
 public:
  using Error::Error;
};

// The caller holds the lock that makes it the only one with these directories. Destroying it leaves every
// sandbox enforced, and served. The loop must not run after that.
class Node {
 public:
  using Sandboxes = std::map<std::uint64_t, std::shared_ptr<Sandbox>>;

  // Adopts what an earlier agent left. If any of that is in a form that this binary cannot read, it
  // throws before it changes anything.
  Node(EventLoop& loop, NodeSettings settings, CoreLink& core, AuditLog& audit, Compiler compiler);

  // A failure leaves the cgroup as it was.
  Async<std::shared_ptr<Sandbox>> add(SandboxSettings settings, pid_t caller = 0);
  // By name or ID; throws NotFound.
  std::shared_ptr<Sandbox> find(std::string_view key) const;
  // Closes the sandbox. Its programs stay until its cgroup is empty, unless `force`. True if it is gone.
  Async<bool> remove(std::shared_ptr<Sandbox> sandbox, bool force);
  // Waits until every sandbox has settled, and those that are ending have gone. It gives up once none has
  // for `timeout`.
  Async<> settle(std::chrono::milliseconds timeout);
  // The cluster's own ranges, which the address guard takes for private from now on, also after a restart.
  void set_cluster_ranges(std::vector<Cidr> ranges);
  // These survey and check first, so they never call healthy what is not.
  Async<SandboxStatus> status(std::string key);
  Async<NodeStatus> status();
  // It needs no survey but the one that finishes the change, which leaves out the process that asked for it.
  static Async<SandboxStatus> status_after_change(std::shared_ptr<Sandbox> sandbox);
  // Records the kernel's waiting events.
  void collect() { events_.collect(); }
  // And all that the workers have written, of which they give notice only in batches.
  void collect_all();
  const Sandboxes& sandboxes() const { return sandboxes_; }
  const Facilities& facilities() const { return facilities_; }
  Ledger& ledger() { return ledger_; }
  const AuditLog& audit() const { return facilities_.audit; }
  bool empty() const { return sandboxes_.empty() && unlisted_.empty() && strays_.empty(); }

 private:
  struct Inheritance {
    std::uint64_t id;
    std::optional<Record> record;
  };

  // A sandbox whose cgroup went away, and whose workload may run on in another.
  struct Departure {
    std::string name;
    fs::path cgroup;            // empty if whoever makes it anew will add it too
    std::uint64_t witness = 0;  // the sandbox's ID, if the core has kept its witness
  };

  static std::vector<Inheritance> read_inheritance(const NodeSettings& settings);
  void recall_cluster_ranges();
  void adopt_all();
  void end_inherited(const Record& record);
  void require_enrollable(const CgroupRef& cgroup, const std::string& name);
  Async<> await_place(const Turn& turn, const CgroupRef& cgroup, const std::string& name, const Sandbox* own);
  bool check(Sandbox& sandbox);
  void check_all();
  void note_departure(const Record& record);
  std::string witness_trouble(const Departure& departure) const;
  void report_departures(std::vector<std::string>& problems) const;
  // Checks up to `count` sandboxes, from the ID `first` on. Returns the next ID, or 0 after the last.
  std::uint64_t check_some(std::uint64_t first, std::size_t count);
  // Takes it off the list at once, and returns the rest of the work.
  Async<> erase(std::shared_ptr<Sandbox> sandbox, std::string why);
  Async<> finish_erasing(std::shared_ptr<Sandbox> sandbox, std::string why);
  void record_kernel_event(std::uint64_t id, const FlowEvent& event);
  void account_for_traffic();
  void schedule_check(std::uint64_t first = 0);

  NodeSettings settings_;
  std::vector<Cidr> given_local_addresses_;  // by the operator
  std::vector<Inheritance> inheritance_;
  CoreLink& core_;
  core::NodeFacts facts_;
  KernelEvents events_;
  std::string public_roots_;
  Compiler compiler_;
  Turns turns_;
  Ledger ledger_;
  Facilities facilities_;
  Sandboxes sandboxes_;
  Sandboxes unlisted_;                 // those that are not admitted yet, or are being erased
  std::vector<std::uint64_t> strays_;  // enforced by pinned links, with no record
  std::vector<Departure> departures_;  // oldest first
  Timer check_timer_;
  unsigned checks_ = 0;
};

}  // namespace postern
