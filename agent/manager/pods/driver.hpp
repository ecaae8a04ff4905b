// The node's sandboxed pods: it admits them when their volumes are published, and looks after them until
// those are unpublished.
#pragma once

#include "agent/manager/pods/pod_sandbox.hpp"
#include "agent/manager/pods/publication.hpp"

namespace postern::kubernetes {

class Driver {
 public:
  // Adopts the pods that an earlier agent left.
  Driver(EventLoop& loop, PodFacilities around);

  // On return the pod's present cgroup is enforced, and its volume is filled; or the pod is stopped. Throws
  // Error or NotYet.
  Async<> publish(Publication publication);
  Async<> unpublish(VolumeId volume);
  // Denies everything to a pod that runs with no sandbox, until its volume is published again. Stops one
  // that the programs could not hold.
  void close_if_loose(const Pod& pod);
  // The pods of one namespace, or of all.
  void reconcile(const std::string& space);
  Async<> deny_all(std::string reason, std::string why);

  // Throws NotFound.
  std::shared_ptr<PodSandbox> find(const std::string& space, const std::string& name) const;
  void consider(const std::string& uid, const FlowEvent& event);
  std::size_t overdue() const;

 private:
  std::optional<CgroupRef> cgroup_of(const std::string& uid) const;
  void watch_changes();
  Async<> republish(std::shared_ptr<PodSandbox> pod, const Publication& publication, const CgroupRef& cgroup);
  bool still_enforced(PodSandbox& pod, const CgroupRef& cgroup) const;
  void require_fit_runtime(const Pod& pod, bool is_gated);
  void stop(const Identity& id, const CgroupRef& cgroup, const std::string& why);
  Async<> admit(const Publication& publication, const Identity& id, const CgroupRef& cgroup);
  void forget(const std::string& uid);
  void each_pod(const std::function<void(PodSandbox&)>& task);
  void look_at(PodSandbox& pod);
  void look_at_all();
  void hunt();
  void sweep();

  PodFacilities around_;
  core::PodsFacts facts_;
  std::map<std::string, std::shared_ptr<PodSandbox>> pods_;  // by UID
  Turns turns_;                                              // of publishing and unpublishing, by UID
  // The pods with processes and no worker for them, or a runtime that is not yet known.
  std::map<std::string, PodSandbox::Clock::time_point> hunted_since_;
  // Those of `pods_` that are stopped, and why. They are only kept so, until they are unpublished.
  std::map<std::string, std::string> stopped_;
  Watch changes_watch_;
  Timer hunt_timer_;
  Timer sweep_timer_;
};

}  // namespace postern::kubernetes
