// The node's sandboxed pods: it admits them when their volumes are published, and looks after them until
// those are unpublished.
#pragma once

#include "agent/kubernetes/csi/publication.hpp"
#include "agent/kubernetes/pods/cgroup_changes.hpp"
#include "agent/kubernetes/pods/misplaced.hpp"
#include "agent/kubernetes/pods/pod_sandbox.hpp"

namespace postern::kubernetes {

class Driver {
 public:
  // Adopts the pods that an earlier agent left.
  Driver(EventLoop& loop, Surroundings around, fs::path pods_root);

  // On return the pod's present cgroup is enforced, and its volume is filled; or the pod is stopped. Throws
  // Error, NotYet or StillMinting.
  void publish(const Publication& publication);
  void unpublish(const fs::path& target);
  // Denies everything to a pod that runs with no sandbox, until its volume is published again. Stops one
  // that the programs could not hold.
  void close_if_loose(const Pod& pod);
  // The pods of one namespace, or of all.
  void reconcile(const std::string& space);
  void deny_all(std::string_view reason, const std::string& why);

  // Throws NotFound.
  PodSandbox& find(const std::string& space, const std::string& name);
  void consider(const std::string& uid, const FlowEvent& event);
  std::size_t overdue() const;

 private:
  std::string uid_in(const fs::path& target) const;
  bool still_enforced(PodSandbox& pod, const Cgroup& cgroup) const;
  void require_placing_runtime(const Pod& pod);
  void stop(const Identity& id, const Cgroup& cgroup, const std::string& why);
  void admit(const Publication& publication, const Identity& id, const Cgroup& cgroup);
  void forget(const std::string& uid);
  void each_pod(const std::function<void(PodSandbox&)>& task);
  void look_at(PodSandbox& pod);
  void look_at_all();
  void hunt();
  void sweep();

  Surroundings around_;
  fs::path pods_root_;
  std::map<std::string, PodSandbox> pods_;  // by UID
  // Those with processes and no worker for them, a runtime that is not yet known, or a change that waits for
  // a provider.
  std::map<std::string, PodSandbox::Clock::time_point> hunted_since_;
  std::map<std::string, std::string> troubles_;
  // Those of `pods_` that are stopped, and why. They are only kept so, until they are unpublished.
  std::map<std::string, std::string> stopped_;
  MisplacedCgroups misplaced_;
  CgroupChanges changes_;
  Timer hunt_timer_;
  Timer sweep_timer_;
};

}  // namespace postern::kubernetes
