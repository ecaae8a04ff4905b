// Keeps one pod's sandbox in step with its volume, its annotations, its policy and its Secret.
//
// Callers only say what has changed. One coroutine then takes the steps, the urgent ones first. A step that
// waits for a provider gives way to any news, and is taken again afterwards.
#pragma once

#include <chrono>
#include <deque>
#include <functional>

#include "agent/manager/daemon/agent_settings.hpp"
#include "agent/manager/lifecycle/node.hpp"
#include "agent/manager/pods/binding.hpp"
#include "agent/manager/pods/cluster_view.hpp"
#include "agent/manager/pods/denials.hpp"

namespace postern::kubernetes {

// What the driver lends to each pod.
struct PodFacilities {
  Node& node;
  const AgentSettings& settings;
  const ClusterView& view;
  std::function<void(Event)> raise;

  bool has_family_guard() const { return node.facilities().facts.has_family_guard; }

  template <auto kMethod>
  auto ask(const auto&... arguments) const {
    return node.facilities().core.ask<kMethod>(arguments...);
  }
};

// Kept in a label of the sandbox's record, so it changes together with the policy, and outlives the agent.
struct PodRecord {
  Identity id;
  fs::path target;
  Volume volume;
  bool host_users = true;
  bool has_secret = false;
  std::vector<Endpoint> resolvers;
  std::vector<std::string> search_domains;
  Binding bound;
  Binding annotated;                       // the annotations that were last obeyed, or outranked
  std::vector<std::string> given_secrets;  // by `sandbox update --pod`
  bool denied = false;                     // it has no policy in force
  std::optional<Stack> stack;              // that of a gated pod

  VolumeId volume_id() const { return {id.uid, target.parent_path().filename()}; }
};

class PodSandbox : public std::enable_shared_from_this<PodSandbox> {
 public:
  using Clock = std::chrono::steady_clock;

  PodSandbox(const PodFacilities& around, PodRecord record, Secrets published, Secrets tokens);
  // Null if the sandbox is not a pod's, or its volume has been unpublished.
  static std::shared_ptr<PodSandbox> adopt(const PodFacilities& around, const Sandbox& sandbox);

  // Comes first. Throws Error or NotYet. If it was the volume that could not be filled, sandbox() is attached
  // all the same, and the caller must remove it.
  Async<> enrol(const CgroupRef& cgroup);
  // `sandbox update --pod`. It throws Error, or is in force on return.
  Async<> bind(SandboxSettings change);

  // These report what goes wrong as Events, and in the status file.
  void reconcile();
  // For a cgroup that the kubelet has made anew, and will fill without asking.
  void enrol_again(CgroupRef cgroup);
  void republish(Secrets published, Secrets tokens);
  // Denies everything, for as long as this agent runs.
  void deny_for_good(std::string reason, std::string why);
  // False while the pod has processes, and none in a namespace that the worker serves; or its gate is shut.
  bool follow_network();
  // Waits until all that was asked is done, but for a step that waits for a provider.
  Async<> settle();
  // No further step is taken, and nothing more is written to the volume.
  void drop();
  void note_trouble(const std::string& trouble);
  // For every few seconds.
  void tend();

  void consider(const FlowEvent& event);
  const PodRecord& record() const { return record_; }
  std::uint64_t cgroup_id() const { return cgroup_id_; }
  // Null once the node has let go of it.
  std::shared_ptr<Sandbox> sandbox() const;
  bool overdue() const;

 private:
  struct Command {
    SandboxSettings change;
    std::optional<std::exception_ptr> outcome;
  };
  // An EgressPolicy, and what a compiler has said of it.
  struct KnownPolicy {
    PolicyObject object;
    Compiled outline;
    std::string error;
  };
  // A sandbox that the runtime is making, behind the gate. Its namespaces go by their numbers.
  struct Starting {
    Clock::time_point since = Clock::now();
    std::uint64_t tried = 0;
    // When each was found to be past holding.
    std::map<std::uint64_t, Clock::time_point> lost;
  };

  std::optional<std::string> read_status() const;
  bool follow_runtime(Sandbox& sandbox);
  // True if it has opened the gate.
  bool hold_or_open(Sandbox& sandbox, core::GatedRuntime runtime, std::string& why);
  Async<> take_steps(std::shared_ptr<PodSandbox> self);
  Async<> attempt(Async<> step);
  std::shared_ptr<Sandbox> serving() const;
  Async<KnownPolicy> require_policy(std::string name);
  Secrets offered(const Secrets& given) const;
  Secrets held() const;
  SandboxSettings settings_for(const KnownPolicy& policy, const PodRecord& next, const Secrets& given,
                               const Secrets& holds) const;
  Secrets tokens_for(const std::vector<Credential>& credentials) const;
  SandboxSettings denying() const;
  Async<> add(const CgroupRef& cgroup, SandboxSettings settings, PodRecord next);
  Async<> apply(SandboxSettings change, PodRecord next);
  Async<> switch_to(Binding binding, Binding annotated, Secrets given);
  void write_trust() const;
  Async<> move_to_new_cgroup();
  Async<> move_to_new_network();
  Async<> deny(std::string reason, std::string why);
  Async<> deny_if_unholdable();
  Async<> deny_if_policy_deleted();
  Async<> refresh_secrets();
  Async<> obey_command();
  Async<> obey_annotations();
  Async<> refresh_policy();
  void report();
  void try_report();
  // Counts the time for which the kubelet has not sent the Secret. Past the limit it drops the Secret's
  // values, until the next republish().
  void await_secret();
  void save_deadline() const;
  bool expects_secret() const;
  bool uses_published_secret() const;
  // An empty message ends it. True if this raised an Event.
  bool set_problem(std::string_view reason, const std::string& message);

  const PodFacilities& around_;
  PodRecord record_;
  std::uint64_t cgroup_id_ = 0;
  Secrets published_;
  Secrets tokens_;
  Secrets given_;
  std::map<std::string, KnownPolicy> policies_;  // by name
  std::optional<Starting> starting_;
  // What the steps have yet to do.
  std::optional<CgroupRef> new_cgroup_;
  std::optional<PodNetwork> new_network_;
  std::optional<std::pair<std::string, std::string>> final_denial_;  // its reason and message
  std::deque<std::shared_ptr<Command>> commands_;
  bool has_news_ = false;
  bool needs_retry_ = false;  // a compiler failed
  bool is_stepping_ = false;
  bool is_minting_ = false;
  bool is_dropped_ = false;
  bool may_open_ = false;
  Condition progress_;
  std::string trouble_;
  // Only the time in which the kubelet could have sent it: while an agent ran, and the API server answered.
  Clock::duration unsent_for_{};
  Clock::time_point counted_until_ = Clock::now();
  std::map<std::string, std::string> problems_;  // by the reason of their Event
  std::string announced_;
  std::string status_;
  Denials denials_;
};

// A name that no other pod has had on this node.
std::string sandbox_name(const Identity& pod);
// Denies everything to a pod that already runs and cannot be admitted, until its cgroup is empty.
Async<> close_pod(Node& node, Identity pod, CgroupRef cgroup);

}  // namespace postern::kubernetes
