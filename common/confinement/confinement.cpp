#include "common/confinement/confinement.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "common/descriptor.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

// Never above the hard limit, which may take a capability that root lacks.
void set_limit(decltype(RLIMIT_CORE) resource, rlim_t wanted, std::string_view what) {
  rlimit limit{};
  check(::getrlimit(resource, &limit), "read the limit on {}", what);
  limit.rlim_cur = limit.rlim_max = std::min(wanted, limit.rlim_max);
  check(::setrlimit(resource, &limit), "limit the process's {}", what);
}

void write_etc_file(const std::string& name, const std::string& content) {
  ::umask(0022);
  ::mkdir("etc", 0555);
  const Descriptor file(check(::creat(("etc/" + name).c_str(), 0444), "copy /etc/{}", name));
  check(::write(file.get(), content.data(), content.size()), "copy /etc/{}", name);
}

}  // namespace

void enter_empty_root(const std::map<std::string, std::string>& etc, const std::function<void()>& furnish) {
  // Any folder would do as the mount point, and this one always exists.
  constexpr const char* kMountPoint = "/proc";
  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  constexpr unsigned long kFlags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
  check(::mount("postern", kMountPoint, "tmpfs", kFlags, "mode=0555"), "mount the empty root");
  check(::chdir(kMountPoint), "enter the empty root");
  for (const auto& [name, content] : etc) write_etc_file(name, content);
  furnish();
  check(::mount(nullptr, ".", nullptr, kFlags | MS_REMOUNT | MS_RDONLY, nullptr), "seal the empty root");
  if (::syscall(SYS_pivot_root, ".", ".") == 0) {
    check(::umount2(".", MNT_DETACH), "detach the host's files");
  } else {
    // An initramfs cannot be pivoted away from, only covered.
    if (errno != EINVAL) check(-1, "switch to the empty root");
    check(::mount(".", "/", nullptr, MS_MOVE, nullptr), "move the empty root");
    check(::chroot("."), "switch to the empty root");
  }
  check(::chdir("/"), "enter the empty root");
}

void drop_privileges(std::uint32_t memory_mib, std::uint64_t file_bytes) {
  set_limit(RLIMIT_CORE, 0, "core dumps");
  set_limit(RLIMIT_FSIZE, file_bytes, "files");
  set_limit(RLIMIT_DATA, rlim_t{memory_mib} << 20U, "memory");
  set_limit(RLIMIT_NOFILE, RLIM_INFINITY, "descriptors");

  drop_bounding_set();
  become_user(kWorkerUserBase + static_cast<uid_t>(::getpid()));
}

void confine(std::uint32_t memory_mib, const SyscallFilter& filter) {
  drop_privileges(memory_mib);
  filter.load();
}

}  // namespace postern
