#include "agent/core/pods/network.hpp"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <set>

#include "common/error.hpp"
#include "common/host/network_namespace.hpp"

namespace postern::kubernetes {
namespace {

// A new namespace comes with a pause process, and with no container until then. So a sample finds it.
constexpr std::size_t kMaxProcesses = 256;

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

// The process may just have moved to a namespace of its own, whose tables are as long as it likes.
std::optional<std::string> read_table_start(const fs::path& table) {
  const Descriptor file(::open(table.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(4096, '\0');
  const ssize_t size = ::read(file.get(), text.data(), text.size());
  if (size < 0) return std::nullopt;
  text.resize(static_cast<std::size_t>(size));
  return text;
}

// The first line of the routes is their heading.
bool has_ipv4(std::string_view routes) {
  return split(routes, "\n").size() > 1;
}

// Only a global address counts.
bool has_ipv6(std::string_view addresses) {
  return std::ranges::any_of(split(addresses, "\n"), [](std::string_view line) {
    const std::vector<std::string_view> fields = split(line, " ");
    return fields.size() > 3 && fields[3] == "00";
  });
}

}  // namespace

PodNetwork find_pod_network(const Cgroup& cgroup, std::uint64_t present, bool host_users) {
  const std::uint64_t host = namespace_number("/proc/1/ns/net");
  const std::uint64_t own = namespace_number("/proc/self/ns/net");
  PodNetwork network;
  for (const pid_t pid : cgroup.processes(kMaxProcesses)) {
    const fs::path process = fmt::format("/proc/{}", pid);
    Descriptor space(::open((process / "ns/net").c_str(), O_RDONLY | O_CLOEXEC));
    if (!space) continue;
    const std::uint64_t number = number_of(space);
    if (number == present) return {.unchanged = true};
    if (network.found || number == host || number == own || !made_by_runtime(space, host_users)) continue;
    const std::optional<std::string> routes = read_table_start(process / "net/route");
    const std::string addresses = read_table_start(process / "net/if_inet6").value_or("");
    if (!routes || !is_inside(process, cgroup) || namespace_number(process / "ns/net") != number) continue;
    network = {.found = std::move(space), .ipv6_only = is_ipv6_only(*routes, addresses)};
  }
  return network;
}

std::vector<Descriptor> runtime_networks(const Cgroup& cgroup, bool host_users) {
  std::set<std::uint64_t> seen{namespace_number("/proc/1/ns/net"), namespace_number("/proc/self/ns/net")};
  std::vector<Descriptor> networks;
  for (const pid_t pid : cgroup.processes(kMaxProcesses)) {
    const fs::path process = fmt::format("/proc/{}", pid);
    Descriptor space(::open((process / "ns/net").c_str(), O_RDONLY | O_CLOEXEC));
    if (space && seen.insert(number_of(space)).second && made_by_runtime(space, host_users) &&
        is_inside(process, cgroup))
      networks.push_back(std::move(space));
  }
  return networks;
}

bool is_inside(const fs::path& process, const Cgroup& cgroup) {
  const fs::path place = cgroup_name_in(try_read_file(process / "cgroup").value_or(""));
  return !place.empty() && is_within(place, cgroup.name());
}

bool is_in_bare_network(const fs::path& process, bool host_users) {
  const Descriptor space(::open((process / "ns/net").c_str(), O_RDONLY | O_CLOEXEC));
  if (!space || !made_by_runtime(space, host_users)) return false;
  const std::optional<std::string> routes = read_table_start(process / "net/route");
  return routes && !has_ipv4(*routes) && !has_ipv6(read_table_start(process / "net/if_inet6").value_or("")) &&
         namespace_number(process / "ns/net") == number_of(space);
}

bool is_ipv6_only(std::string_view routes, std::string_view addresses) {
  return !has_ipv4(routes) && has_ipv6(addresses);
}

}  // namespace postern::kubernetes
