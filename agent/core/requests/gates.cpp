#include "agent/core/requests/gates.hpp"

#include "agent/core/datapath/packet/held_device.hpp"
#include "agent/core/datapath/packet/sentry.hpp"
#include "agent/core/pods/gate.hpp"
#include "common/host/network_namespace.hpp"

namespace postern::core {
namespace {

// The process that is the sandbox, once the runtime has wired it to the pod's device; else 0.
pid_t find_holder(const HeldSandbox& held, const Descriptor& space, const std::optional<PodLink>& link) {
  if (held.stack == Stack::gvisor) return find_sentry(held.cgroup, space).value_or(Sentry{}).pid;
  return link && find_tap(space, link->index) != 0 ? kubernetes::find_tap_holder(held.cgroup, space) : 0;
}

bool is_bound_in(const HeldDevice& device, std::uint64_t network_namespace) {
  return network_namespace == namespace_number(path_of(device.namespaces().pod.get())) &&
         !device.name().empty();
}

}  // namespace

HeldSandbox* Gates::find(const std::string& uid, std::uint64_t sandbox) const {
  const std::optional<Cgroup> pod = pods_.cgroup_of(uid);
  const bool is_found =
      pod && pod->id() == sandbox && kernel_.is_held(sandbox) && kernel_.held(sandbox).stack;
  return is_found ? &kernel_.held(sandbox) : nullptr;
}

GatedRuntime Gates::follow(const std::string& uid, std::uint64_t sandbox, bool host_users,
                           bool shuts_first) const {
  HeldSandbox* held = find(uid, sandbox);
  if (held == nullptr) return {.is_settled = true};
  const kubernetes::Gate gate(settings_, uid);
  if (shuts_first) gate.shut();
  if (!held->cgroup.populated() || gate.is_open()) {
    held->links.clear();
    return {.is_settled = true};
  }
  for (Descriptor& space : kubernetes::runtime_networks(held->cgroup, host_users)) {
    const std::uint64_t number = namespace_number(path_of(space.get()));
    // gVisor takes the addresses away as it starts, IPv4 first, and a CNI may still be adding to them. So the
    // fullest reading is kept, and a first one with no IPv4 is not believed.
    const bool is_first = !held->links.contains(number);
    std::optional<PodLink>& link = held->links[number];
    if (std::optional<PodLink> found = read_pod_link(space);
        found && (link ? found->size() > link->size() : found->v4 || !is_first))
      link = std::move(found);
    held->holder = find_holder(*held, space, link);
    if (held->holder == 0) continue;
    // A sandbox that was closed and enrolled again still has its device.
    const HeldDevice device(settings_, sandbox);
    return {.network_namespace = std::move(space),
            .has_link = link.has_value(),
            .has_v4 = link ? link->v4.has_value() : device.binding().v4.words[3] != 0,
            .is_bound = is_bound_in(device, number),
            .has_programs = device.missing().empty()};
  }
  return {};
}

bool Gates::open(const std::string& uid, std::uint64_t sandbox) const {
  const HeldSandbox* held = find(uid, sandbox);
  if (held == nullptr) return false;
  const HeldDevice device(settings_, sandbox);
  // The process may have ended since it was found, and its ID gone to another.
  const Descriptor process(::open(fmt::format("/proc/{}", held->holder).c_str(), O_PATH | O_CLOEXEC));
  if (!is_bound_in(device, namespace_number(path_of(process.get()) / "ns/net")) ||
      !device.missing().empty() || !kubernetes::is_inside(path_of(process.get()), held->cgroup))
    return false;
  kubernetes::Gate(settings_, uid).open(process, device.namespaces().pod, device.name());
  return true;
}

}  // namespace postern::core
