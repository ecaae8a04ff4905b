#include "agent/core/pods/resolvers.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/host/resolver.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::size_t kMaxNameservers = 3;

std::vector<Endpoint> servers_in(const fs::path& file) {
  const std::optional<std::string> text = try_read_file(file);
  return text ? parse_resolver_files(*text, "").servers : std::vector<Endpoint>{};
}

// A link with an absolute target would otherwise be followed in the agent's own file system.
std::vector<Endpoint> servers_on_host(fs::path file) {
  const fs::path root = "/proc/1/root";
  std::error_code plain;
  for (int links = 0; links < 8 && fs::is_symlink(root / file.relative_path(), plain); ++links)
    file = (file.parent_path() / fs::read_symlink(root / file.relative_path(), plain)).lexically_normal();
  return servers_in(root / file.relative_path());
}

}  // namespace

NodeResolvers read_node_resolvers(const KubernetesSettings& settings) {
  const bool named = !settings.node_resolv_conf.empty();
  NodeResolvers resolvers{settings.cluster_dns,
                          servers_on_host(named ? settings.node_resolv_conf : "/etc/resolv.conf"),
                          settings.cluster_domain};
  if (resolvers.cluster_domain.empty())
    resolvers.cluster_domain = cluster_domain_in(try_read_file("/etc/resolv.conf").value_or(""));
  if (resolvers.cluster.empty()) resolvers.cluster = servers_in("/etc/resolv.conf");
  // No pod can reach systemd-resolved's stub, so kubelets are pointed at the servers behind it.
  if (!named && (resolvers.node.empty() || resolvers.node.front().address.is_loopback())) {
    if (auto behind = servers_on_host("/run/systemd/resolve/resolv.conf"); !behind.empty())
      resolvers.node = std::move(behind);
  }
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
