#include "agent/core/pods/cgroup_changes.hpp"

#include <sys/inotify.h>

#include <array>

#include "common/error.hpp"

namespace postern::kubernetes {

CgroupChanges::CgroupChanges()
    : inotify_(check(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                     "watch cgroups (see fs.inotify.max_user_instances)")) {}

void CgroupChanges::watch(const std::string& uid, const fs::path& cgroup) {
  forget(uid);
  watches_[uid] = ::inotify_add_watch(inotify_.get(), (cgroup / "cgroup.events").c_str(), IN_MODIFY);
  // There is one parent for each QoS class, so these watches are never removed.
  ::inotify_add_watch(inotify_.get(), cgroup.parent_path().c_str(), IN_CREATE);
}

void CgroupChanges::watch_top(const fs::path& mount) {
  ::inotify_add_watch(inotify_.get(), mount.c_str(), IN_CREATE);
  for (const std::string& name : list_directory(mount)) {
    if (name.ends_with(".slice")) ::inotify_add_watch(inotify_.get(), (mount / name).c_str(), IN_CREATE);
  }
}

void CgroupChanges::forget(const std::string& uid) {
  if (const auto entry = watches_.extract(uid)) ::inotify_rm_watch(inotify_.get(), entry.mapped());
}

}  // namespace postern::kubernetes
