#include "agent/core/pods/stop.hpp"

#include <unistd.h>

#include "agent/core/files/cgroup_notes.hpp"
#include "agent/core/pods/gate.hpp"
#include "common/error.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::string_view kStoppedNote = "stopped";

void freeze_and_kill(const Cgroup& cgroup) {
  const bool frozen = cgroup.write("cgroup.freeze", "1");
  if ((!cgroup.write("cgroup.kill", "1") || !frozen) && cgroup.exists())
    throw Error("cannot freeze and kill the cgroup {}", printable(cgroup.path().native()));
}

}  // namespace

RuntimeSigns find_bypass(const Cgroup& pod, const std::vector<Cgroup>& misplaced, bool host_users) {
  if (std::string why = why_stopped(pod); !why.empty()) return {std::move(why)};
  if (!misplaced.empty()) return {explain_misplaced(misplaced.front())};
  return is_gated(pod) ? RuntimeSigns{} : read_runtime_signs(pod, host_users);
}

std::string why_stopped(const Cgroup& pod) {
  return read_note(pod, kStoppedNote);
}

void stop_pod(const Cgroup& pod, const std::vector<Cgroup>& misplaced, std::string_view why) {
  for (const Cgroup& cgroup : misplaced) freeze_and_kill(cgroup);
  freeze_and_kill(pod);
  write_note(pod, kStoppedNote, why);
}

void shut_volume(const fs::path& target) {
  if (std::error_code missing; fs::is_symlink(target, missing)) return;
  remove_tree(target);
  check(::symlink(target.filename().c_str(), target.c_str()), "shut the volume {}", target.native());
}

}  // namespace postern::kubernetes
