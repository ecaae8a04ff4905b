// Finds, examines and stops the pods of a Kubernetes node. The manager names a pod by its UID, from which the
// core works out its cgroup. A pod that has no cgroup has nothing to find or stop.
#pragma once

#include "agent/core/pods/account.hpp"
#include "agent/core/pods/cgroup_changes.hpp"
#include "agent/core/pods/kernel_view.hpp"
#include "agent/core/pods/misplaced.hpp"
#include "agent/core/pods/network.hpp"
#include "agent/core/pods/runtime.hpp"
#include "agent/core/requests/cgroup_info.hpp"

namespace postern::core {

struct PodsFacts {
  fs::path root;       // the kubelet's top cgroup
  Descriptor changes;  // as CgroupChanges::fd()
};

// What inspect() needs of a pod's object.
struct PodQuestion {
  std::string uid;
  bool mounts_volume = false;
  bool host_users = true;
  std::map<std::string, std::string> running;  // the runtime's ID of each container, by its name
};

// The texts of resolv.conf files, of those that exist.
struct NodeResolverFiles {
  std::optional<std::string> own;
  std::optional<std::string> node;
  std::optional<std::string> behind_stub;  // systemd-resolved's servers
};

class Pods {
 public:
  // Changes nothing. With no `kubernetes` in the settings, each request throws Error.
  explicit Pods(const CoreSettings& settings);

  PodsFacts open();
  std::optional<CgroupInfo> find(const std::string& uid) const { return info_of(cgroup_of(uid)); }
  void watch(const std::string& uid);
  void forget(const std::string& uid) { changes_.value().forget(uid); }

  // Looks anew for the cgroups that a runtime has put outside their pod's. The requests below go by that
  // look.
  void find_misplaced() { misplaced_.value().refresh(); }
  // The node's other pods show what runs them, and where it puts containers. Throws Error if CRI-O runs any
  // of `not_crio`, or if any of `well_placed` has processes outside its cgroup.
  void require_fit_runtime(const std::vector<std::string>& not_crio,
                           const std::vector<std::string>& well_placed) const;
  kubernetes::RuntimeSigns find_bypass(const std::string& uid, bool host_users) const;
  bool is_stopped(const std::string& uid) const;
  // As stop_pod(). Returns whether it had not been stopped before.
  bool stop(const std::string& uid, const std::string& why) const;
  // Kills the processes of a gated pod. The kubelet then makes another sandbox for it.
  void kill(const std::string& uid) const;
  void mark_gated(const std::string& uid) const;

  // For how long the kubelet has not sent the pod's Secret, as last noted.
  std::chrono::milliseconds unsent_for(const std::string& uid) const;
  void note_unsent_for(const std::string& uid, std::chrono::milliseconds time) const;
  bool has_several_processes(const std::string& uid) const;
  kubernetes::PodNetwork find_network(const std::string& uid, std::uint64_t present, bool host_users) const;
  std::optional<kubernetes::KernelView> inspect(const PodQuestion& pod) const;

  NodeResolverFiles resolvers() const;
  kubernetes::Account account() const { return kubernetes::read_account(cluster()); }

  // The rest are no requests.

  bool is_pod(const fs::path& cgroup) const;
  std::optional<Cgroup> cgroup_of(const std::string& uid) const;

 private:
  const CoreSettings::Kubernetes& cluster() const;

  const CoreSettings& settings_;
  fs::path root_;
  std::optional<kubernetes::MisplacedCgroups> misplaced_;
  std::optional<kubernetes::CgroupChanges> changes_;
};

}  // namespace postern::core
