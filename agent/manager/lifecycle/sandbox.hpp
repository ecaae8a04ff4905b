// One sandbox's life: closed, serving, closed again, gone.
//
// A change first waits, in the sandbox's turn, for all that it needs: its compiled policy, a survey, minted
// keys. Then it commits in one step that waits for nothing. Closing needs no turn, and cancels them all.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/manager/leases/ledger.hpp"
#include "agent/manager/lifecycle/compiler.hpp"
#include "agent/manager/lifecycle/kernel_events.hpp"
#include "agent/manager/lifecycle/plan.hpp"
#include "agent/manager/lifecycle/status.hpp"
#include "agent/manager/lifecycle/surveyor.hpp"
#include "agent/manager/workers/supervisor.hpp"

namespace postern {

// What a node lends to each of its sandboxes.
struct Facilities {
  EventLoop& loop;
  const NodeSettings& settings;
  CoreLink& core;
  const core::NodeFacts& facts;
  KernelEvents& events;
  AuditLog& audit;
  const std::string& public_roots;
  Ledger& ledger;
  const Compiler& compile;
  Turns& turns;  // by the sandbox's ID
};

// Throws Cancelled if `gives_way` says yes while the compiler is slow.
Async<Compiled> await_compiler(const Facilities& node, std::string tenant, Compilation job,
                               std::function<bool()> gives_way);

Subject subject_of(const Record& record);
// The first process of a container that postern-runc added, or 0.
pid_t init_of(const Record& record);
fs::path sandbox_directory(const NodeSettings& node, std::uint64_t id);
fs::path runs_directory(const NodeSettings& node);
// Removes all that a sandbox has on the machine, however little of it was made. The record goes last.
void erase_sandbox(const Facilities& node, std::uint64_t id, const std::optional<std::string>& name);

// Destroying the object changes nothing on the machine.
class Sandbox : public std::enable_shared_from_this<Sandbox> {
 public:
  // Asked while a change waits for a provider or a slow compiler. If it says yes, the change is cancelled.
  using GivesWay = std::function<bool()>;
  // All that open() needs.
  struct Admission {
    Record record;
    Descriptor network_namespace;
    pid_t caller = 0;  // the process that asks
  };

  Sandbox(const Facilities& node, CgroupRef cgroup, Record record);

  // Each of these six throws Error if it cannot be done. The coroutines may throw Cancelled.

  // Changes nothing.
  Async<Admission> admit(const Turn& turn, SandboxSettings settings, pid_t caller);
  // Takes a new or closed sandbox to serving.
  Async<> open(const Turn& turn, Admission admission);
  // The change is whole, and in force, on return. One that is refused changes nothing, unless it takes
  // something away and the machine has no room for it: that closes the sandbox. One that revokes a secret
  // cancels the changes before it that still wait.
  Async<> update(SandboxSettings change, GivesWay gives_way = {});
  // Throws what update() would for this grant, and changes nothing.
  Async<> try_grant(GrantedRule grant);
  // Starts a worker from today's program; the old one finishes its flows. With `force`, a worker that is
  // still finishing from an earlier replacement is killed to make room.
  Async<> replace_worker(bool force);
  // Makes the machine match a record that an earlier agent left, and replaces a worker of another program.
  void adopt();
  // The node's settings have changed. The next check puts them in force.
  void follow_node() { in_force_ = false; }

  // Denies everything at once. Once it has settled, the worker, the secrets and the CA are destroyed.
  void close(std::string_view why) { close(why, ""); }
  // These two end enforcement, one after the other. From the first on, the sandbox takes no change.
  void begin_erasing();
  Async<> erase(std::string why);
  bool is_erased() const { return is_erased_; }
  // Waits until its workers have been told of every change so far.
  Async<> settle() { return supervisor_.settle(); }
  bool is_settled() const { return supervisor_.is_settled() && reviews_ == 0 && !awaits_ports_; }
  // For the agent's end: no worker may outlive it with a configuration that has been replaced.
  void kill_unsettled_workers();
  // Repairs what has been tampered with, and records it. False if the sandbox should now be erased.
  bool check();
  // Does status() tell of the workload as it has been since then, or else that it cannot? If not, a survey is
  // under way.
  bool is_surveyed_since(SurveyClock::time_point since);
  Async<> await_survey(SurveyClock::time_point since);

  // As trust_files().
  TrustFiles trust(const std::optional<fs::path>& directory) const;
  Journal& journal() { return journal_; }
  const Record& record() const { return record_; }
  const std::string& name() const { return *record_.settings.name; }
  std::string id() const { return std::to_string(record_.id); }
  const CgroupRef& cgroup() const { return cgroup_; }
  // A worker that has not confirmed a change is a problem after `grace`.
  SandboxStatus status(std::chrono::seconds grace = std::chrono::seconds(5)) const;

 private:
  // Asks the core about this sandbox.
  template <auto kMethod>
  auto ask(const auto&... arguments) const {
    return node_.core.ask<kMethod>(record_.id, arguments...);
  }

  void close(std::string_view why, std::string problem);
  void require_serving() const;
  void commit(Record record);
  void change_to(Record record, std::string_view action);
  void put_in_force(const Plan& plan);
  void activate(std::uint32_t events_per_second);
  Async<> await_worker();
  Async<std::optional<Compiled>> compile(const Turn& turn, const SandboxSettings& settings,
                                         const SandboxSettings& change, const GivesWay& gives_way) const;
  // True if it had to wait.
  Async<bool> await_leases(const Turn& turn, const Record& next, GivesWay gives_way);
  void hold_leases();
  void assign_worker(Configuration configuration);
  void switch_lane();
  void account_for_traffic();
  void admit_paths(SandboxSettings& change) const;
  void follow_secret_files();
  std::optional<Secret> secret_in_file(const std::string& name, const SecretFile& file);
  void require_grantable(const Record& next) const;
  void note_grants(const Record& next);
  void end_expired_grants();
  void review_settings();
  Async<> review(std::shared_ptr<Sandbox> self);
  void ensure_listeners();
  std::shared_ptr<const Listeners> open_listeners(const Descriptor& network_namespace) const;
  void leave_namespace();
  void resume();
  void note_repairs(const std::vector<std::string>& repaired);
  bool follows_witness() const;
  void note_move(std::string trouble);
  void require_accepted(const Record& record, const std::vector<Finding>& findings) const;
  SurveyOrder order_for(const std::map<std::string, SecretFile>& files,
                        const Descriptor& network_namespace) const;
  Async<Survey> survey(const Turn& turn, SurveyOrder order) const;
  // It also chooses the network namespace.
  Async<> survey_for_admission(const Turn& turn, Admission& admission) const;
  Async<> survey_by_claims(const Turn& turn, const Admission& admission) const;
  Async<> survey_secret_files(const Turn& turn, const Record& next,
                              const std::map<std::string, SecretFile>& files) const;
  // The floor has cut them already. Once the workers have settled, a survey tells their owners.
  void reset_connections();
  void after_settling();
  void start_survey(bool is_routine = false);
  void survey_if_due();
  void receive_survey(Survey survey);

  const Facilities& node_;
  CgroupRef cgroup_;
  Record record_;
  Journal journal_;
  Descriptor network_namespace_;
  std::shared_ptr<const Listeners> listeners_;
  Supervisor supervisor_;
  bool in_force_ = false;         // the kernel and the worker have been told the present record
  bool awaits_ports_ = false;     // it has no listeners, because a dying worker still holds their ports
  std::string resolver_version_;  // as the worker was last told
  std::map<std::string, std::chrono::steady_clock::time_point> files_gone_since_;  // by the secret's name
  std::string trouble_;
  std::string file_trouble_;
  std::string settings_trouble_;  // why today's postern would refuse what an earlier one accepted
  unsigned reviews_ = 0;          // of its settings, that are under way
  bool is_erased_ = false;
  bool is_moving_ = false;  // to another namespace: a check must not go back to the one on record
  std::vector<Finding> risks_;
  std::map<std::string, SurveyClock::time_point>
      sighted_;  // when each finding, reported or not, was first made
  bool resets_once_settled_ = false;
  SurveyClock::time_point reset_since_;
  bool resets_ = false;  // in the next survey
  pid_t caller_ = 0;     // likewise: the process that added the sandbox, and waits for the reply
  Surveyor surveyor_{node_.loop, node_.core, record_.id,
                     [this](Survey survey) { receive_survey(std::move(survey)); }};
};

}  // namespace postern
