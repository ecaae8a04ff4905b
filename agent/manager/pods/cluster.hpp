// The manager's side of a Kubernetes node: what the fronts have said of the cluster, its pods, and their
// Events.
#pragma once

#include "agent/manager/pods/coverage.hpp"
#include "agent/manager/pods/driver.hpp"
#include "agent/manager/pods/event_queue.hpp"

namespace postern::kubernetes {

class Cluster {
 public:
  Cluster(Node& node, const AgentSettings& settings);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  Driver& driver() { return driver_; }
  EventQueue& events() { return events_; }
  ClusterView& view() { return view_; }
  void report_registration(const std::string& trouble);
  // Returns whether `trouble` differs from the last report for this resource.
  bool report_watch(const std::string& resource, const std::string& trouble);
  // The watch process has ended.
  void lose_watch();

  Async<> await_end();
  void report_end(bool is_uninstalled);
  // The agent has been told to end. If postern is being uninstalled, this denies everything to its pods.
  Async<> leave();

  // Empty if the node can take pods.
  std::string why_unready() const;
  // Nothing if the last survey failed.
  const std::optional<Coverage>& coverage() const { return coverage_; }

 private:
  void survey();

  Node& node_;
  const AgentSettings& settings_;
  ClusterView view_;
  std::string registration_trouble_ = "the kubelet has not registered the driver yet";
  EventQueue events_;
  bool is_ending_ = false;
  std::optional<bool> is_uninstalled_;
  Condition changed_;
  std::optional<Coverage> coverage_;
  Absences absences_;
  std::map<std::string, unsigned> sightings_;
  Driver driver_;
  Timer survey_timer_;
};

}  // namespace postern::kubernetes
