#include "agent/kubernetes/pods/network.hpp"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "agent/host/network_namespace.hpp"
#include "agent/host/resolver.hpp"
#include "common/error.hpp"

namespace postern::kubernetes {
namespace {

// The pause process is directly below the pod's cgroup, so it comes before any that a workload could nest.
constexpr std::size_t kMostProcesses = 32768;
constexpr std::size_t kMostNameservers = 3;

std::uint64_t number_of(const Descriptor& space) {
  return namespace_number(path_of(space.get()));
}

// With no SYS_ADMIN, a workload can make a network namespace only inside a user namespace of its own making,
// which is one level deeper than the pod's.
bool made_by_runtime(const Descriptor& network, bool host_users) {
  const std::uint64_t host = namespace_number("/proc/self/ns/user");
  const Descriptor owner(::ioctl(network.get(), NS_GET_USERNS));
  if (number_of(owner) == host) return true;
  return !host_users && number_of(Descriptor(::ioctl(owner.get(), NS_GET_PARENT))) == host;
}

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

PodNetwork find_pod_network(const Cgroup& cgroup, std::uint64_t present, bool host_users) {
  const std::uint64_t host = namespace_number("/proc/1/ns/net");
  const std::uint64_t own = namespace_number("/proc/self/ns/net");
  PodNetwork network;
  for (const pid_t pid : cgroup.processes(kMostProcesses)) {
    const fs::path process = fmt::format("/proc/{}", pid);
    Descriptor space(::open((process / "ns/net").c_str(), O_RDONLY | O_CLOEXEC));
    if (!space) continue;
    const std::uint64_t number = number_of(space);
    if (number == present) return {.unchanged = true};
    if (network.found || number == host || number == own || !made_by_runtime(space, host_users)) continue;
    const std::optional<std::string> routes = try_read_file(process / "net/route");
    const std::string addresses = try_read_file(process / "net/if_inet6").value_or("");
    // The process may have ended since it was listed, and its ID gone to another.
    const std::string place = try_read_file(process / "cgroup").value_or("");
    const auto inside = [&](std::string_view line) {
      return line.starts_with("0::") && is_within(line.substr(3), cgroup.name());
    };
    if (!routes || std::ranges::none_of(split(place, "\n"), inside) ||
        namespace_number(process / "ns/net") != number)
      continue;
    network = {.found = std::move(space), .ipv6_only = is_ipv6_only(*routes, addresses)};
  }
  return network;
}

bool is_ipv6_only(std::string_view routes, std::string_view addresses) {
  const auto is_global = [](std::string_view line) {
    const std::vector<std::string_view> fields = split(line, " ");
    return fields.size() > 3 && fields[3] == "00";
  };
  // The first line of the routes is their heading.
  return split(routes, "\n").size() <= 1 && std::ranges::any_of(split(addresses, "\n"), is_global);
}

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
  servers.resize(std::min(servers.size(), kMostNameservers));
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
