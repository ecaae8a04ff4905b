#include "agent/core/datapath/packet/held_device.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <net/if.h>
#include <sys/mount.h>

#include <algorithm>
#include <random>

#include "agent/core/datapath/socket/object_loader.hpp"
#include "common/error.hpp"
#include "common/host/network_namespace.hpp"

namespace postern {
namespace {

constexpr std::uint32_t kBindingKey = 0;
constexpr const char* kLookupProgram = "to_listener";
// The pod's is mounted last: a device is bound once it is there.
constexpr std::array<std::pair<const char*, Descriptor Namespaces::*>, 3> kMounts{
    {{"front", &Namespaces::front}, {"dial", &Namespaces::dial}, {"pod", &Namespaces::pod}}};

postern_address raw_address(const std::optional<Address>& address) {
  return std::bit_cast<postern_address>(address.value_or(Address{}).bytes);
}

}  // namespace

HeldDevice::HeldDevice(const CoreSettings& node, std::uint64_t sandbox)
    : node_(node),
      pins_(node.pin_directory / "devices" / std::to_string(sandbox)),
      mounts_(node.state_directory / "private/devices" / std::to_string(sandbox)) {
  // A crash may have left the file, and no mount on it.
  if (::bpf_map_lookup_elem(open_map("binding").get(), &kBindingKey, &binding_) != 0 ||
      !is_network_namespace(Descriptor(::open((mounts_ / "pod").c_str(), O_RDONLY | O_CLOEXEC))))
    return;
  for (const auto& [name, member] : kMounts) namespaces_.*member = open_network_namespace(mounts_ / name);
}

Descriptor HeldDevice::open_map(std::string_view name) const {
  return Descriptor(::bpf_obj_get((pins_ / name).c_str()));
}

void HeldDevice::bind(const Descriptor& pod, const PodLink& link, std::uint32_t tap, std::uint32_t mark) {
  // A filter for a device's egress lands on the ingress side of such a qdisc.
  if (tap == 0 && !has_tcx() && has_ingress_qdisc(pod, link.index))
    throw Error("its device has an ingress qdisc, so postern needs Linux 6.6 or later to hold it");
  require_no_other_device(pod, link.index, tap);
  unbind();
  // Far above those that the kernel gives out, and not those of an earlier binding's veths.
  const std::uint32_t first = (1U << 28U) | (std::random_device()() >> 8U << 3U);
  binding_ = {.v4 = raw_address(link.v4),
              .v6 = raw_address(link.v6),
              .device = link.index,
              .tap = tap,
              .front = first,
              .dial = first + 2,
              .mark = mark};
  std::ranges::copy(link.mac, binding_.mac);
  try {
    namespaces_ = make_namespaces(pod, link, binding_);
    install();
    make_directory(mounts_, 0700);
    for (const auto& [name, member] : kMounts) {
      open_file(mounts_ / name, O_RDONLY | O_CREAT, 0600);
      check(::mount(path_of((namespaces_.*member).get()).c_str(), (mounts_ / name).c_str(), nullptr, MS_BIND,
                    nullptr),
            "keep a network namespace at {}", (mounts_ / name).native());
    }
  } catch (const Error&) {
    unbind();
    throw;
  }
}

void HeldDevice::unbind() {
  ::bpf_map_delete_elem(open_map("binding").get(), &kBindingKey);
  for (const auto& [name, member] : kMounts) ::umount2((mounts_ / name).c_str(), MNT_DETACH);
  remove_tree(mounts_);
  remove_tree(pins_);
  namespaces_ = {};
  installed_.clear();
}

// The first two already deny. Without tcx, Kata's qdisc leaves the device no egress hook, and the tap's
// ingress stands for it.
std::vector<TcHook> HeldDevice::hooks() const {
  const bool on_tap = binding_.tap != 0 && !has_tcx();
  const Descriptor* pod = &namespaces_.pod;
  return {{pod, on_tap ? binding_.tap : binding_.device, !on_tap, "from_sandbox"},
          {pod, binding_.device, false, "from_wire"},
          {pod, binding_.front, false, "from_front"},
          {pod, binding_.dial, false, "from_dial"},
          {&namespaces_.dial, POSTERN_INNER_END(binding_.dial), false, "to_wire"}};
}

std::string HeldDevice::name() const {
  if (!is_bound()) return "";
  const NamespaceVisit visit(namespaces_.pod);
  std::array<char, IF_NAMESIZE> name{};
  if (binding_.tap != 0 && ::if_indextoname(binding_.tap, name.data()) == nullptr) return "";
  return ::if_indextoname(binding_.device, name.data()) != nullptr ? name.data() : "";
}

std::map<std::string, std::uint32_t> HeldDevice::attached() const {
  if (name().empty()) return {};
  std::map<std::string, std::uint32_t> ids{{kLookupProgram, 0}};
  std::uint32_t count = 1;
  ::bpf_prog_query(namespaces_.front.get(), BPF_SK_LOOKUP, 0, nullptr, &ids[kLookupProgram], &count);
  for (const TcHook& hook : hooks()) ids[hook.program] = hook.attached();
  return ids;
}

std::vector<std::string> HeldDevice::missing() const {
  std::vector<std::string> names;
  for (const auto& [name, id] : attached()) {
    if (id == 0) names.push_back(name);
  }
  return names;
}

void HeldDevice::ensure() {
  if (const auto found = attached(); !found.empty() && (found != installed_ || !open_map("binding")))
    install();
}

void HeldDevice::install() {
  make_directory(pins_, 0700);
  const BpfObject object = load_device_object(node_.pin_directory / "maps", pins_, node_.event_bytes);
  write(binding_.sandbox);
  const auto program = [&](const char* name) {
    const int fd = ::bpf_program__fd(::bpf_object__find_program_by_name(object.get(), name));
    installed_[name] = id_if_named(fd, name);
    return fd;
  };
  for (const TcHook& hook : hooks()) hook.attach(program(hook.program));

  const Descriptor link(
      ::bpf_link_create(program(kLookupProgram), namespaces_.front.get(), BPF_SK_LOOKUP, nullptr));
  const Descriptor earlier = open_map(kLookupProgram);
  const fs::path draft = pins_ / "new";
  ::unlink(draft.c_str());
  check(link ? ::bpf_obj_pin(link.get(), draft.c_str()) : -1, "attach {}", kLookupProgram);
  check(::rename(draft.c_str(), (pins_ / kLookupProgram).c_str()), "pin {}", kLookupProgram);
  ::bpf_link_detach(earlier.get());
}

void HeldDevice::write(const postern_sandbox& record) {
  binding_.sandbox = record;
  const Descriptor map = open_map("binding");
  if (!map) return ensure();
  check(::bpf_map_update_elem(map.get(), &kBindingKey, &binding_, BPF_ANY), "write a device's binding");
}

}  // namespace postern
