// Looks at a sandbox's processes: their network namespace, their powers and their sockets.
#pragma once

#include "agent/core/requests/kernel.hpp"
#include "agent/core/survey/spare_threads.hpp"
#include "agent/core/survey/workload.hpp"

namespace postern::core {

using SurveyClock = std::chrono::steady_clock;

// SurveyRequest and PowerCriteria describe most of it.
struct SurveyOrder {
  bool is_for_change = false;  // it calls off the earlier survey for a change
  bool is_routine = false;     // it may share the node's facts with the surveys just before it
  pid_t caller = 0;
  pid_t init = 0;
  std::optional<std::uint64_t> network_namespace;
  bool judges_powers = false;
  std::map<std::string, SecretFile> files;
  std::uint64_t network_owner = 0;
  bool searches_sockets = false;
  bool claims = false;
  bool resets = false;  // the connections that the policy in force has cut
};

class Workloads {
 public:
  Workloads(EventLoop& loop, const CoreSettings& settings, const Permits& permits, Kernel& kernel)
      : loop_(loop), settings_(settings), permits_(permits), kernel_(kernel) {}

  std::optional<CgroupInfo> find(const fs::path& cgroup) const { return info_of(Cgroup::try_open(cgroup)); }
  // This very cgroup, and not another that has taken its path. A sandbox's is found wherever the path leads.
  std::optional<CgroupInfo> find_again(std::uint64_t id, const fs::path& cgroup) const;
  Descriptor open_namespace(std::uint64_t sandbox, const fs::path& path) const;
  // The one with this number: at `path`, the agent's own, or that of one of the sandbox's processes.
  Descriptor find_namespace(std::uint64_t sandbox, const fs::path& path, std::uint64_t number) const;

  // It runs on a thread of its own, so that no workload holds up the core or another's survey.
  Async<Survey> survey(std::uint64_t sandbox, SurveyOrder order);
  // The first search of sockets loads a BPF program, and no survey's time counts until then. While the load
  // runs, this is its deadline, so that a load that hangs still makes surveys overdue.
  SurveyClock::time_point search_ready_at() const { return *search_ready_at_; }
  bool search_reads_kernel() const { return SocketSearch::reads_kernel(); }

  // Chooses a new witness, and returns its trouble.
  std::string choose_witness(std::uint64_t sandbox, pid_t init);
  // Keeps the witness after the sandbox's release, if it has moved. Says whether it has.
  bool keep_witness(std::uint64_t sandbox);
  std::string witness_trouble(std::uint64_t sandbox) const;

 private:
  SurveyRequest request_for(const HeldSandbox& held, SurveyOrder order);
  Async<Survey> run(SurveyRequest request, std::stop_token stop);

  EventLoop& loop_;
  const CoreSettings& settings_;
  const Permits& permits_;
  Kernel& kernel_;
  SpareThreads threads_;
  std::optional<Surroundings> surroundings_;
  SurveyClock::time_point surroundings_read_;
  // A thread may outlive this object.
  std::shared_ptr<std::atomic<SurveyClock::time_point>> search_ready_at_ =
      std::make_shared<std::atomic<SurveyClock::time_point>>();
  std::map<std::uint64_t, Witness> kept_witnesses_;
};

}  // namespace postern::core
