#include "agent/core/datapath/socket/programs.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "bpf/layout.h"
#include "common/error.hpp"
#include "common/host/process.hpp"

namespace postern {
namespace {

constexpr std::uint32_t kOnlyKey = 0;

void require_our_layout(const fs::path& pin) {
  const Descriptor map(::bpf_obj_get(pin.c_str()));
  if (!map && errno == ENOENT) return;
  std::uint32_t version = 0;
  check(map ? ::bpf_map_lookup_elem(map.get(), &kOnlyKey, &version) : -1, "read {}", pin.native());
  // 0 is a map that was pinned just before a crash.
  if (version != 0 && version != POSTERN_LAYOUT_VERSION) {
    throw Error(
        "the maps in {} have layout {}, and this postern reads layout {}: run the version that made them. "
        "Enforcement is unchanged",
        pin.parent_path().native(), version, int{POSTERN_LAYOUT_VERSION});
  }
}

// Some kernels refuse a struct whose padding is not zero.
template <typename Info>
Info info_of(int fd, const std::function<void(Info&)>& prepare = {}) {
  Info info;
  std::memset(&info, 0, sizeof info);
  if (prepare) prepare(info);
  std::uint32_t size = sizeof info;
  check(::bpf_obj_get_info_by_fd(fd, &info, &size), "ask the kernel about a BPF object");
  return info;
}

Program describe(const bpf_program* program) {
  const std::string name = ::bpf_program__name(program);
  const int fd = ::bpf_program__fd(program);
  return {name, fd, info_of<bpf_prog_info>(fd).id, ::bpf_program__expected_attach_type(program),
          name.starts_with("worker_") ? Side::worker : Side::sandbox};
}

// Where `bpf` is not an active LSM, the guard loads and attaches, and never runs. Only a try tells.
bool refuses_packet_sockets(const Program& guard, const Cgroup& scratch) {
  const fs::path path = scratch.path() / "probe";
  Cgroup::destroy(path);
  const Cgroup cgroup = Cgroup::make(path);
  const auto can_create = [&] {
    // There is no such type of packet socket, but the LSM is asked first.
    return run_in_cgroup(cgroup, [] { return ::socket(AF_PACKET, SOCK_STREAM, 0) >= 0 || errno != EPERM; });
  };
  const bool could = can_create();
  const Descriptor link(::bpf_link_create(guard.fd, cgroup.fd(), guard.hook, nullptr));
  const bool refuses = could && link && !can_create();
  Cgroup::destroy(path);
  return refuses;
}

}  // namespace

Descriptor open_pinned_map(const fs::path& pins, std::string_view name) {
  require_our_layout(pins / "maps" / "layout");
  const fs::path pin = pins / "maps" / name;
  Descriptor map(::bpf_obj_get(pin.c_str()));
  if (!map && errno != ENOENT) check(-1, "open {}", pin.native());
  return map;
}

Programs::Programs(fs::path pins, const Cgroup& scratch, std::uint32_t event_bytes) : pins_(std::move(pins)) {
  require_our_layout(pins_ / "maps" / "layout");
  make_directory(pins_ / "maps", 0700);
  LoadedObjects loaded = load_objects(pins_ / "maps", event_bytes);
  map_owner_ = std::move(loaded.maps);
  hooks_ = std::move(loaded.hooks);

  const auto map = [&](const char* name) {
    return ::bpf_object__find_map_fd_by_name(map_owner_.get(), name);
  };
  const std::uint32_t version = POSTERN_LAYOUT_VERSION;
  check(::bpf_map_update_elem(map("layout"), &kOnlyKey, &version, BPF_ANY), "record the maps' layout");
  maps_ = {map("sandboxes"), map("sockets"), map("rules"), map("counters"), map("events"), map("flows")};
  sockets_map_id_ = info_of<bpf_map_info>(maps_.sockets).id;

  for (const bpf_program* program : loaded.programs) programs_.push_back(describe(program));
  std::ranges::partition(programs_, [](const Program& one) { return one.hook == BPF_CGROUP_INET_EGRESS; });
  if (loaded.family_guard) try_family_guard(std::move(loaded.family_guard), scratch);
}

void Programs::try_family_guard(BpfObject object, const Cgroup& scratch) {
  const Program guard = describe(::bpf_object__find_program_by_name(object.get(), "family_guard"));
  if (!refuses_packet_sockets(guard, scratch)) return;
  programs_.push_back(guard);
  programs_.push_back(describe(::bpf_object__find_program_by_name(object.get(), "option_guard")));
  family_guard_ = std::move(object);
}

std::uint32_t Programs::event_bytes() const {
  return info_of<bpf_map_info>(maps_.events).max_entries;
}

bool Programs::shares_storage(std::uint32_t program_id) const {
  const Descriptor program(check(::bpf_prog_get_fd_by_id(program_id), "open BPF program {}", program_id));
  std::array<std::uint32_t, 64> used{};
  info_of<bpf_prog_info>(program.get(), [&](bpf_prog_info& info) {
    info.nr_map_ids = used.size();
    info.map_ids = reinterpret_cast<std::uintptr_t>(used.data());
  });
  return std::ranges::count(used, info_of<bpf_map_info>(maps_.sandboxes).id) > 0;
}

bool Programs::restore_pins() const {
  bool restored = false;
  bpf_map* map = nullptr;
  while ((map = ::bpf_object__next_map(map_owner_.get(), map)) != nullptr) {
    const char* pin = ::bpf_map__pin_path(map);
    if (pin == nullptr || ::access(pin, F_OK) == 0) continue;
    make_directory(pins_ / "maps", 0700);
    check(::bpf_obj_pin(::bpf_map__fd(map), pin), "pin {}", pin);
    restored = true;
  }
  return restored;
}

}  // namespace postern
