// All that the kernel holds for one sandbox: links, tables, its record and its counters.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "agent/core/datapath/socket/programs.hpp"
#include "agent/core/datapath/socket/tables.hpp"

namespace postern {

using RuleKeys = std::vector<postern_rule_key>;

// One policy's entries in the kernel. They decide nothing until a record names their generation.
struct Generation {
  std::uint64_t number = 0;
  RuleKeys keys;
};

// 0 where the worker has no such listener.
struct WorkerPorts {
  std::uint16_t tcp4 = 0;
  std::uint16_t udp4 = 0;
  std::uint16_t tcp6 = 0;
  std::uint16_t udp6 = 0;
};

struct Steering {
  WorkerPorts ports;
  bool patient = false;  // where nobody listens on them yet, calls wait
};

struct KernelCounters {
  std::uint64_t allowed = 0;
  std::uint64_t denied = 0;
  std::uint64_t events_dropped = 0;
};

// Destroying it leaves the kernel as it is.
class Enforcement {
 public:
  // `inherited` are the sandbox's entries from an earlier agent.
  Enforcement(const Programs& programs, const Cgroup& sandbox, const Cgroup& worker, RuleKeys inherited = {});

  // Attaches, upgrades or restores what is needed, and returns the names of what was absent or wrong. A
  // cgroup that was not enforced before is closed from here on.
  std::vector<std::string> ensure();

  Generation stage(std::span<const TableEntry> entries) const;
  void discard(Generation generation) const;
  // The commit point of a policy: one write for the sandbox. An empty Generation closes it.
  void activate(Generation generation, const Steering& steering, std::uint32_t events_per_second);
  // Deletes the entries that activate() replaced. They stay a while, for programs that are mid-decision.
  void retire();
  // Deletes all of its entries, once it has been released.
  void forget();

  void mark_listener(int socket) const;
  bool is_listener(int socket) const;
  // A connection whose record has a lower generation was approved under an earlier policy.
  std::uint64_t stale_before() const;
  KernelCounters counters() const;

 private:
  std::optional<postern_socket> record_of(int socket) const;
  bool write_record(const Cgroup& cgroup) const;

  const Programs& programs_;
  const Cgroup& sandbox_;
  const Cgroup& worker_;
  std::optional<postern_sandbox> record_;  // none until this agent has activated something
  RuleKeys active_;
  RuleKeys retired_;
};

KernelCounters kernel_counters(const Programs& programs, std::uint64_t sandbox);
// Every entry in the kernel, by sandbox.
std::map<std::uint64_t, RuleKeys> installed_rules(const Programs& programs);
void delete_rules(const Programs& programs, const RuleKeys& keys);
// Denies everything, for a sandbox of which only the links are known.
void close_record(const Programs& programs, std::uint64_t sandbox);
// Ends enforcement, and forgets the sandbox's record and counters.
void release(const Programs& programs, std::uint64_t sandbox);

}  // namespace postern
