// One sandbox's life: closed, serving, closed again, gone.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/core/datapath/socket/table_shares.hpp"
#include "agent/core/lifecycle/plan.hpp"
#include "agent/core/lifecycle/status.hpp"
#include "agent/core/survey/surveyor.hpp"
#include "agent/core/workers/supervisor.hpp"

namespace postern {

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
  TableShares& table_shares;
  Admissions& admissions;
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
  Sandbox(const Facilities& node, Cgroup cgroup, Record record, const RuleKeys& inherited = {});

  // Each of these four throws Error if it cannot be done. The first two may throw StillMinting or
  // StillSurveying.

  // Takes a new or closed sandbox to serving. `caller` is the process that asks.
  void open(SandboxSettings settings, pid_t caller);
  // The change is whole, and in force, on return. One that is refused changes nothing, unless it takes
  // something away and the machine has no room for it: that closes the sandbox.
  void update(SandboxSettings change);
  // Starts a worker from today's program; the old one finishes its flows. With `force`, a worker that is
  // still finishing from an earlier replacement is killed to make room.
  void replace_worker(bool force);
  // Makes the machine match a record that an earlier agent left, and replaces a worker of another program.
  void adopt();
  // The node's settings have changed. The next check puts them in force.
  void follow_node() { in_force_ = false; }

  // Denies everything, and destroys the worker, the secrets and the CA.
  void close(std::string_view why) { close(why, ""); }
  // Ends enforcement. The object must not be used again.
  void erase(std::string_view why);
  // Repairs what has been tampered with, and records it. False if the sandbox should now be erased.
  bool check();
  bool check(Surroundings& surroundings);
  // Does status() tell of the workload as it has been since then, or else that it cannot? If not, a survey is
  // under way.
  bool is_surveyed_since(SurveyClock::time_point since, Surroundings& surroundings);

  void write_trust(const fs::path& directory) const;
  Journal& journal() { return journal_; }
  const Record& record() const { return record_; }
  const std::string& name() const { return *record_.settings.name; }
  const Cgroup& cgroup() const { return cgroup_; }
  SandboxStatus status() const;

 private:
  void close(std::string_view why, std::string problem);
  void commit(Record record);
  void change_to(Record record, std::string_view action);
  void put_in_force(const Plan& plan, Generation generation);
  void prepare_leases(const Record& next);
  void hold_leases();
  void assign_worker(Configuration configuration);
  void leave_outdated_worker(const Secret& configuration);
  void admit_secret_files(SandboxSettings& change) const;
  void follow_secret_files();
  std::optional<Secret> secret_in_file(const std::string& name, const SecretFile& file);
  void review_settings();
  const Listeners& ensure_listeners();
  void leave_namespace();
  void resume();
  void repair();
  void admit(const Record& record, const std::vector<Finding>& findings) const;
  SurveyRequest request_for(const std::map<std::string, SecretFile>& files, Surroundings& surroundings) const;
  // It also chooses the network namespace.
  std::vector<Finding> survey_for_admission(const SandboxSettings& settings, pid_t caller);
  std::vector<Finding> survey_by_claims(pid_t caller) const;
  std::vector<Finding> survey_secret_files(const std::map<std::string, SecretFile>& files) const;
  // The floor has cut them already. The next survey tells their owners.
  void reset_connections(const Matcher& matcher);
  void start_survey(Surroundings& surroundings);
  void survey_if_due(Surroundings& surroundings);
  void receive_survey(Survey survey);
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
  bool in_force_ = false;         // the kernel and the worker have been told the present record
  std::string resolver_version_;  // as the worker was last told
  std::map<std::string, std::chrono::steady_clock::time_point> files_gone_since_;  // by the secret's name
  std::string trouble_;
  std::string file_trouble_;
  std::string settings_trouble_;  // why today's postern would refuse what an earlier one accepted
  std::vector<Finding> risks_;
  std::map<std::string, SurveyClock::time_point>
      sighted_;                           // when each finding, reported or not, was first made
  std::optional<ConnectionReset> reset_;  // for the next survey
  pid_t caller_ = 0;  // likewise: the process that added the sandbox, and waits for the reply
  Surveyor surveyor_{node_.loop, [this](Survey survey) { receive_survey(std::move(survey)); }};
};

}  // namespace postern
