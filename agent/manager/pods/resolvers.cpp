#include "agent/manager/pods/resolvers.hpp"

#include <algorithm>

#include "agent/manager/lifecycle/resolver.hpp"
#include "common/error.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::size_t kMaxNameservers = 3;

std::vector<Endpoint> servers_in(const std::optional<std::string>& text) {
  return text ? parse_resolver_files(*text, "").servers : std::vector<Endpoint>{};
}

}  // namespace

NodeResolvers node_resolvers(const KubernetesSettings& settings, const core::NodeResolverFiles& files) {
  NodeResolvers resolvers{settings.cluster_dns, servers_in(files.node), settings.cluster_domain};
  if (resolvers.cluster_domain.empty()) resolvers.cluster_domain = cluster_domain_in(files.own.value_or(""));
  if (resolvers.cluster.empty()) resolvers.cluster = servers_in(files.own);
  // No pod can reach systemd-resolved's stub, so kubelets are pointed at the servers behind it.
  if (files.behind_stub && (resolvers.node.empty() || resolvers.node.front().address.is_loopback()))
    resolvers.node = servers_in(files.behind_stub);
  return resolvers;
}

std::vector<Endpoint> resolvers_for(const Pod& pod, const NodeResolvers& resolvers) {
  std::vector<Endpoint> servers;
  if (pod.dns_policy != "None") servers = pod.dns_policy == "Default" ? resolvers.node : resolvers.cluster;
  for (const std::string& text : pod.nameservers) {
    const std::optional<Address> address = Address::parse(text);
    if (address && std::ranges::count(servers, Endpoint{*address, 53}) == 0)
      servers.push_back({*address, 53});
  }
  if (servers.empty()) {
    throw Error("no resolver is known for dnsPolicy {}: set kubernetes.{} on the node", pod.dns_policy,
                pod.dns_policy == "Default" ? "nodeResolvConf" : "clusterDns");
  }
  servers.resize(std::min(servers.size(), kMaxNameservers));
  return servers;
}

std::vector<std::string> search_domains_for(const Pod& pod, const NodeResolvers& resolvers) {
  std::vector<std::string> domains;
  const std::string& cluster = resolvers.cluster_domain;
  if (pod.dns_policy != "None" && pod.dns_policy != "Default" && !cluster.empty())
    domains = {fmt::format("{}.svc.{}", pod.id.space, cluster), "svc." + cluster, cluster};
  for (std::string domain : pod.searches) {
    if (domain.ends_with('.')) domain.pop_back();
    if (!domain.empty() && std::ranges::count(domains, domain) == 0) domains.push_back(std::move(domain));
  }
  return domains;
}

// The kubelet writes "search NAMESPACE.svc.DOMAIN svc.DOMAIN DOMAIN ...".
std::string cluster_domain_in(std::string_view resolv_conf) {
  for (const std::string_view line : split(resolv_conf, "\n")) {
    const std::vector<std::string_view> words = split(line, " \t");
    if (words.size() > 3 && words[0] == "search" && words[2] == fmt::format("svc.{}", words[3]))
      return std::string(words[3]);
  }
  return "";
}

}  // namespace postern::kubernetes
