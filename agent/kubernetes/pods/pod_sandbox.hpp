// Keeps one pod's sandbox in step with its volume, its annotations, its policy and its Secret.
#pragma once

#include <chrono>
#include <functional>

#include "agent/kubernetes/api/cluster_view.hpp"
#include "agent/kubernetes/api/events.hpp"
#include "agent/kubernetes/pods/binding.hpp"
#include "agent/kubernetes/pods/denials.hpp"

namespace postern {
class Cgroup;
class Node;
class Sandbox;
}  // namespace postern

namespace postern::kubernetes {

// What the driver lends to each pod.
struct Surroundings {
  Node& node;
  const AgentSettings& settings;
  const ClusterView& view;
  std::function<void(Event)> raise;
  bool family_guard = false;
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
};

class PodSandbox {
 public:
  using Clock = std::chrono::steady_clock;

  PodSandbox(const Surroundings& around, PodRecord record, Secrets published, Secrets tokens);
  // Nothing if the sandbox is not a pod's, or its volume has been unpublished.
  static std::optional<PodSandbox> adopt(const Surroundings& around, const Sandbox& sandbox);

  // Throws Error, NotYet or StillMinting. If it was the volume that could not be filled, sandbox() is
  // attached all the same, and the caller must remove it.
  void enrol(const Cgroup& cgroup);
  // For a cgroup that the kubelet has made anew, and will fill without asking.
  void enrol_again(const Cgroup& cgroup);
  // `sandbox update --pod`. It throws Error or StillMinting, or is in force on return.
  void bind(const SandboxSettings& change);
  void republish(Secrets published, Secrets tokens);
  // These report what goes wrong as Events, and in the status file.
  void reconcile();
  void deny(std::string_view reason, const std::string& why);
  // False while the pod has processes, and none in a namespace that the worker could serve.
  bool follow_network();
  void report();
  // Counts the time for which the kubelet has not sent the Secret. Past the limit it drops the Secret's
  // values, until the next republish().
  void await_secret();

  void consider(const FlowEvent& event);
  const PodRecord& record() const { return record_; }
  std::uint64_t cgroup_id() const { return cgroup_id_; }
  // Null once the node has let go of it.
  Sandbox* sandbox() const;
  bool overdue() const;
  // A change waits for a provider, and needs another reconcile().
  bool minting() const { return minting_; }

 private:
  Sandbox* serving() const;
  const PolicyObject& require_policy(const std::string& name) const;
  Secrets offered(const Secrets& given) const;
  SandboxSettings settings_for(const PodRecord& next, const Secrets& given, const Secrets& holds);
  Secrets tokens_for(const std::vector<Credential>& credentials) const;
  SandboxSettings denying() const;
  void add(const Cgroup& cgroup, SandboxSettings settings, PodRecord next);
  void apply(SandboxSettings change, PodRecord next);
  void switch_to(const Binding& binding, const Binding& annotated, Secrets given);
  void write_trust() const;
  void obey_annotations();
  void refresh_secrets();
  void load_deadline();
  void save_deadline() const;
  bool expects_secret() const;
  bool uses_published_secret() const;
  bool is_holdable();
  void refresh_policy();
  // An empty message ends it. True if this raised an Event.
  bool set_problem(std::string_view reason, const std::string& message);

  const Surroundings& around_;
  PodRecord record_;
  std::uint64_t cgroup_id_ = 0;
  Secrets published_;
  Secrets tokens_;
  Secrets given_;
  bool minting_ = false;
  // Only the time in which the kubelet could have sent it: while an agent ran, and the API server answered.
  Clock::duration unsent_for_{};
  Clock::time_point counted_until_ = Clock::now();
  std::map<std::string, std::string> problems_;  // by the reason of their Event
  std::string announced_;
  std::string status_;
  Denials denials_;
};

constexpr const char* kStatusFile = "status.json";

// A name that no other pod has had on this node.
std::string sandbox_name(const Identity& pod);
// Denies everything to a pod that already runs and cannot be admitted, until its cgroup is empty.
void close_pod(Node& node, const Identity& pod, const Cgroup& cgroup);

}  // namespace postern::kubernetes
