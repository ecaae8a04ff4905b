#include "agent/core/pods/gate.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "agent/core/files/cgroup_notes.hpp"
#include "common/error.hpp"
#include "common/host/network_namespace.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::string_view kGatedNote = "gated";

// A link at the end of `source` is not followed.
Descriptor copy_mount(int directory, const fs::path& source) {
  constexpr unsigned kFlags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
  return Descriptor(check(::open_tree(directory, source.c_str(), kFlags), "copy a mount for the gate"));
}

void mount_at(const fs::path& place, const Descriptor& copy) {
  check(::move_mount(copy.get(), "", AT_FDCWD, place.c_str(), MOVE_MOUNT_F_EMPTY_PATH), "make a mount at {}",
        place.native());
}

void unmount(const fs::path& place) {
  while (::umount2(place.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
  }
}

}  // namespace

bool Gate::is_at(const fs::path& target) const {
  std::error_code missing;
  return fs::read_symlink(target, missing) == link() && is_mount_point(target);
}

// After a failed publish the kubelet removes the link, and containerd makes a folder in its place. A mount
// cannot be removed.
void Gate::put_at(const fs::path& target) const {
  make_directory(files(), 0755);
  if (is_at(target)) return;
  shut();
  make_directory(target.parent_path(), 0750);
  remove_tree(target);
  check(::symlink(link().c_str(), target.c_str()), "make the gate {}", target.native());
  mount_at(target, copy_mount(AT_FDCWD, target));
  if (std::getenv("KUBERNETES_SERVICE_HOST") == nullptr || is_mount_point("/proc/1/root" + target.native()))
    return;
  take_from(target);
  throw Error(
      "the host does not see the gate: mount the kubelet's pods folder with mountPropagation: Bidirectional");
}

void Gate::take_from(const fs::path& target) const {
  if (std::error_code missing; fs::read_symlink(target, missing) != link()) return;
  shut();
  remove_tree(folder_);
  unmount(target);
  remove_tree(target);
}

bool Gate::is_open() const {
  return ::access(link().c_str(), F_OK) == 0;
}

// A VMM can outlive its shim. But the kubelet has the CNI take the device away before it makes another
// sandbox.
void Gate::open(const Descriptor& process, const Descriptor& network_namespace,
                const std::string& device) const {
  shut();
  const fs::path place = folder_ / "device";
  for (const char* name : {"alive", "device"}) make_directory(folder_ / name, 0755);
  {
    const NamespaceVisit visit(network_namespace);
    check(::mount("postern", place.c_str(), "sysfs", MS_RDONLY, nullptr), "mount the pod's sysfs");
  }
  const Descriptor folder = copy_mount(AT_FDCWD, place / "class/net" / device / ".");
  unmount(place);
  mount_at(place, folder);
  mount_at(folder_ / "alive", copy_mount(process.get(), ""));
}

void Gate::shut() const {
  for (const char* name : {"alive", "device"}) unmount(folder_ / name);
}

bool is_gated(const Cgroup& pod) {
  return !read_note(pod, kGatedNote).empty();
}

void mark_gated(const Cgroup& pod) {
  write_note(pod, kGatedNote, "1");
}

bool is_mount_point(const fs::path& path) {
  struct statx info{};
  return ::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, 0, &info) == 0 &&
         (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace postern::kubernetes
