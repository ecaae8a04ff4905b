// Works out the resolvers and search domains that a pod's spec asks for.
#pragma once

#include "agent/core/requests/pods.hpp"
#include "agent/manager/daemon/agent_settings.hpp"
#include "agent/manager/pods/objects.hpp"

namespace postern::kubernetes {

struct NodeResolvers {
  std::vector<Endpoint> cluster;
  std::vector<Endpoint> node;
  std::string cluster_domain;
};

NodeResolvers node_resolvers(const KubernetesSettings& settings, const core::NodeResolverFiles& files);
// As the kubelet works them out. The pod's own resolv.conf is not read, since the workload can write it.
std::vector<Endpoint> resolvers_for(const Pod& pod, const NodeResolvers& resolvers);
// The cluster's, and the pod's own. The node's are left out: they complete no Service's name.
std::vector<std::string> search_domains_for(const Pod& pod, const NodeResolvers& resolvers);
// From a pod's resolv.conf; empty if it does not say.
std::string cluster_domain_in(std::string_view resolv_conf);

}  // namespace postern::kubernetes
