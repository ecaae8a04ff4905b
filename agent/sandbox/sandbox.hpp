// One sandbox's life: closed, serving, closed again, gone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/sandbox/plan.hpp"
#include "agent/sandbox/status.hpp"
#include "agent/sandbox/supervisor.hpp"
#include "agent/sandbox/workload.hpp"

namespace postern {

class Ledger;

// What a node lends to each of its sandboxes.
struct Facilities {
  EventLoop& loop;
  const NodeSettings& settings;
  const Programs& programs;
  WorkerTemplate& worker_template;
  AuditLog& audit;
  const Descriptor& network_namespace;  // the agent's, from which workers dial
  const std::string& public_roots;
  Ledger& ledger;
};

Subject subject_of(const Record& record);
fs::path private_directory(const NodeSettings& node);
fs::path sandbox_directory(const NodeSettings& node, std::uint64_t id);
fs::path runs_directory(const NodeSettings& node);
fs::path trust_directory(const NodeSettings& node, const std::string& name);
// Removes all that a sandbox has on the machine, however little of it was made. The record goes last.
void erase_sandbox(const Facilities& node, std::uint64_t id, const std::optional<std::string>& name);

// Destroying the object changes nothing on the machine.
class Sandbox {
 public:
  Sandbox(const Facilities& node, Cgroup cgroup, Record record, RuleKeys inherited = {});

  // Each of these four throws Error if it cannot be done. The first two may throw StillMinting.

  // Takes a new or closed sandbox to serving. `caller` is the process that asks.
  void open(SandboxSettings settings, pid_t caller);
  // The change is whole, and in force, on return. One that is refused changes nothing.
  void update(SandboxSettings change);
  // Starts a worker from today's program; the old one finishes its flows. With `force`, a worker that is
  // still finishing from an earlier replacement is killed to make room.
  void replace_worker(bool force);
  // Makes the machine match a record that an earlier agent left, and replaces a worker of another program.
  void adopt();

  // Denies everything, and destroys the worker, the secrets and the CA.
  void close(std::string_view why);
  // Ends enforcement. The object must not be used again.
  void erase(std::string_view why);
  // Repairs what has been tampered with, and records it. False if the sandbox should now be erased.
  bool check();
  bool check(Surroundings& surroundings);

  void write_trust(const fs::path& directory) const;
  Journal& journal() { return journal_; }
  const Record& record() const { return record_; }
  const std::string& name() const { return *record_.settings.name; }
  const Cgroup& cgroup() const { return cgroup_; }
  SandboxStatus status() const;

 private:
  void commit(Record record);
  void change_to(Record record, std::string_view action);
  void put_in_force(const Plan& plan, Generation generation);
  void prepare_leases(const Record& next);
  void hold_leases();
  void assign_worker(Configuration configuration);
  void leave_outdated_worker(const Secret& configuration);
  void require_private_files(const SandboxSettings& change) const;
  void follow_secret_files();
  void review_settings();
  const Listeners& ensure_listeners();
  void leave_namespace();
  void resume();
  void mend();
  void admit(const Record& record, const std::vector<Finding>& findings) const;
  void survey(Effort effort, Surroundings& surroundings);
  Descriptor find_network_namespace() const;

  const Facilities& node_;
  Cgroup cgroup_;
  Record record_;
  Cgroup worker_cgroup_;
  Enforcement enforcement_;
  Journal journal_;
  Descriptor network_namespace_;
  std::optional<Listeners> listeners_;
  Supervisor supervisor_;
  bool in_force_ = false;  // the kernel and the worker have been told the present record
  std::string trouble_;
  std::string file_trouble_;
  std::string settings_trouble_;  // why today's postern would refuse what an earlier one accepted
  std::vector<Finding> risks_;
  std::vector<Finding> sighted_;  // by the last survey, reported or not
};

}  // namespace postern
