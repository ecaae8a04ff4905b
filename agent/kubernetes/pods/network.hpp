// Finds a pod's network namespace, and the resolvers that its spec asks for.
#pragma once

#include "agent/control/agent_settings.hpp"
#include "agent/host/cgroup.hpp"
#include "agent/kubernetes/api/objects.hpp"

namespace postern::kubernetes {

struct PodNetwork {
  bool unchanged = false;  // a process is still in the present one
  Descriptor found;        // else the one that the runtime has made, if a process is in it yet
  bool ipv6_only = false;
};

// Never the host's namespace, where the runtime's helpers begin, nor one that the workload made.
PodNetwork find_pod_network(const Cgroup& cgroup, std::uint64_t present, bool host_users);

// From /proc/PID/net/route and if_inet6.
bool is_ipv6_only(std::string_view routes, std::string_view addresses);

struct NodeResolvers {
  std::vector<Endpoint> cluster;
  std::vector<Endpoint> node;
  std::string cluster_domain;
};

NodeResolvers read_node_resolvers(const KubernetesSettings& settings);
// As the kubelet works them out. The pod's own resolv.conf is not read, since the workload can write it.
std::vector<Endpoint> resolvers_for(const Pod& pod, const NodeResolvers& resolvers);
// The cluster's, and the pod's own. The node's are left out: they complete no Service's name.
std::vector<std::string> search_domains_for(const Pod& pod, const NodeResolvers& resolvers);
// From a pod's resolv.conf; empty if it does not say.
std::string cluster_domain_in(std::string_view resolv_conf);

}  // namespace postern::kubernetes
