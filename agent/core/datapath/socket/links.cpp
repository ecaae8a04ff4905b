#include "agent/core/datapath/socket/links.hpp"

#include <bpf/bpf.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <span>

#include "common/error.hpp"

namespace postern {
namespace {

struct Link {
  Descriptor file;
  std::uint64_t cgroup = 0;  // 0 once it is detached, or its cgroup is gone
  std::uint32_t program = 0;
  std::uint32_t hook = 0;
};

Link open_link(const std::string& pin) {
  Descriptor file(::bpf_obj_get(pin.c_str()));
  if (!file && errno == ENOENT) return {};
  bpf_link_info info;
  std::memset(&info, 0, sizeof info);
  std::uint32_t size = sizeof info;
  check(file ? ::bpf_obj_get_info_by_fd(file.get(), &info, &size) : -1, "open the link {}", pin);
  if (info.type != BPF_LINK_TYPE_CGROUP) return {};
  return {std::move(file), info.cgroup.cgroup_id, info.prog_id, info.cgroup.attach_type};
}

// Whatever had the pin goes only when the new link is in place.
void create_link(const Program& program, const Cgroup& cgroup, const fs::path& pin) {
  const Descriptor link(::bpf_link_create(program.fd, cgroup.fd(), program.hook, nullptr));
  if (!link && errno == EPERM) {
    throw Error(
        "cannot attach {} to the cgroup {}: a program on it or above it was attached without the multi flag, "
        "and admits no other; find it with `bpftool cgroup tree`",
        program.name, cgroup.path().native());
  }
  check(link.get(), "attach {} to the cgroup {}", program.name, cgroup.path().native());
  if (::bpf_obj_pin(link.get(), pin.c_str()) == 0) return;
  make_directory(pin.parent_path(), 0700);
  const fs::path draft = pin.parent_path() / "new";
  ::unlink(draft.c_str());
  check(::bpf_obj_pin(link.get(), draft.c_str()), "pin {}", draft.native());
  check(::rename(draft.c_str(), pin.c_str()), "pin {}", pin.native());
}

bool runs_on(const Program& program, const Cgroup& cgroup) {
  std::array<std::uint32_t, 64> ids;  // the most that a hook takes
  std::uint32_t count = ids.size();
  return ::bpf_prog_query(cgroup.fd(), program.hook, 0, nullptr, ids.data(), &count) == 0 &&
         std::ranges::count(std::span(ids).first(count), program.id) == 1;
}

// Unpinning alone takes effect a moment later, and not at all while someone holds the link.
void remove_link(const fs::path& pin) {
  if (const Link link = open_link(pin); link.file) ::bpf_link_detach(link.file.get());
  ::unlink(pin.c_str());
}

}  // namespace

fs::path link_directory(const Programs& programs, std::uint64_t sandbox) {
  return programs.pins() / "links" / std::to_string(sandbox);
}

std::vector<std::uint64_t> linked_sandboxes(const Programs& programs) {
  std::vector<std::uint64_t> ids;
  for (const std::string_view name : list_directory(programs.pins() / "links")) {
    if (std::uint64_t id = 0; std::from_chars(name.begin(), name.end(), id).ptr == name.end())
      ids.push_back(id);
  }
  return ids;
}

std::vector<std::string> attach(const Programs& programs, std::uint64_t sandbox, Side side,
                                const Cgroup& cgroup) {
  return attach(programs, sandbox, side, cgroup, list_directory(link_directory(programs, sandbox)));
}

std::vector<std::string> attach(const Programs& programs, std::uint64_t sandbox, Side side,
                                const Cgroup& cgroup, const std::vector<std::string>& pins) {
  const fs::path directory = link_directory(programs, sandbox);
  const auto is_pinned = [&](std::string_view name) { return std::ranges::count(pins, name) > 0; };
  // A crash between pinning and renaming leaves this, and two copies of a program would steer twice.
  if (is_pinned("new")) remove_link(directory / "new");
  std::vector<std::string> absent;
  for (const Program& program : programs.all()) {
    if (program.side != side) continue;
    // The periodic check comes here for every link, and opening one costs several times as much.
    if (is_pinned(program.name) && runs_on(program, cgroup)) continue;
    const std::string pin = directory.native() + '/' + program.name;
    const Link link = open_link(pin);
    if (link.cgroup != cgroup.id() || link.hook != program.hook) {
      absent.push_back(program.name);
      create_link(program, cgroup, pin);
    } else if (link.program == program.id) {
      continue;
    } else if (programs.shares_storage(link.program)) {
      check(::bpf_link_update(link.file.get(), program.fd, nullptr), "update the link {}", pin);
    } else {
      // An update would leave our program reading the other map's storage.
      create_link(program, cgroup, pin);
      ::bpf_link_detach(link.file.get());
    }
  }
  return absent;
}

bool still_attached(const Programs& programs, std::uint64_t sandbox) {
  const fs::path directory = link_directory(programs, sandbox);
  return std::ranges::any_of(list_directory(directory), [&](const std::string& name) {
    return open_link(directory / name).cgroup == sandbox;
  });
}

void detach(const Programs& programs, std::uint64_t sandbox) {
  const fs::path directory = link_directory(programs, sandbox);
  for (const std::string& name : list_directory(directory)) remove_link(directory / name);
  remove_tree(directory);
}

}  // namespace postern
