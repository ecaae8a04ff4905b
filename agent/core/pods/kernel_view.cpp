#include "agent/core/pods/kernel_view.hpp"

#include <bpf/bpf.h>

#include <array>

#include "bpf/layout.h"
#include "common/error.hpp"

namespace postern::kubernetes {
namespace {

// By hook, not by program, so that it also judges what another version of postern attached.
constexpr auto kHooks = std::to_array<std::pair<bpf_attach_type, std::string_view>>(
    {{BPF_CGROUP_INET_EGRESS, "egress"},
     {BPF_CGROUP_INET_INGRESS, "ingress"},
     {BPF_CGROUP_INET_SOCK_CREATE, "sock_create"},
     {BPF_CGROUP_SOCK_OPS, "sock_ops"},
     {BPF_CGROUP_SETSOCKOPT, "setsockopt"},
     {BPF_CGROUP_INET4_CONNECT, "connect4"},
     {BPF_CGROUP_INET6_CONNECT, "connect6"},
     {BPF_CGROUP_UDP4_SENDMSG, "sendmsg4"},
     {BPF_CGROUP_UDP6_SENDMSG, "sendmsg6"},
     {BPF_CGROUP_UDP4_RECVMSG, "recvmsg4"},
     {BPF_CGROUP_UDP6_RECVMSG, "recvmsg6"},
     {BPF_CGROUP_INET4_GETPEERNAME, "getpeername4"},
     {BPF_CGROUP_INET6_GETPEERNAME, "getpeername6"},
     {BPF_CGROUP_INET4_BIND, "bind4"},
     {BPF_CGROUP_INET6_BIND, "bind6"}});

Descriptor open_pin(const fs::path& pin) {
  Descriptor object(::bpf_obj_get(pin.c_str()));
  if (!object && errno != ENOENT) check(-1, "open {}", pin.native());
  return object;
}

}  // namespace

std::vector<std::string> missing_hooks(const std::set<std::uint32_t>& attach_types) {
  std::vector<std::string> missing;
  for (const auto& [hook, name] : kHooks) {
    if (!attach_types.contains(hook)) missing.emplace_back(name);
  }
  return missing;
}

KernelView read_kernel_view(const CoreSettings& node, const Cgroup& cgroup) {
  const std::uint64_t id = cgroup.id();
  KernelView view{.cgroup = id, .populated = cgroup.populated()};
  const fs::path links = node.pin_directory / "links" / std::to_string(id);
  std::set<std::uint32_t> hooked;
  for (const std::string& name : list_directory(links)) {
    const Descriptor link = open_pin(links / name);
    bpf_link_info info{};
    std::uint32_t size = sizeof info;
    // A link that has been detached keeps its pin, and names no cgroup.
    if (link && ::bpf_obj_get_info_by_fd(link.get(), &info, &size) == 0 &&
        info.type == BPF_LINK_TYPE_CGROUP && info.cgroup.cgroup_id == id)
      hooked.insert(info.cgroup.attach_type);
  }
  view.programs = hooked.size();
  view.family_guard = hooked.contains(BPF_LSM_CGROUP);
  view.missing = missing_hooks(hooked);

  const Descriptor records = open_pin(node.pin_directory / "maps/sandboxes");
  postern_sandbox record{};
  view.open = records && ::bpf_map_lookup_elem(records.get(), &id, &record) == 0 && record.generation != 0;
  const std::optional<Cgroup> worker = Cgroup::try_open(node.worker_cgroup / std::to_string(id));
  view.worker = worker && worker->populated();
  return view;
}

}  // namespace postern::kubernetes
