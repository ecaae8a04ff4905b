#include "common/confinement/confinement.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/error.hpp"

namespace postern {
namespace {

// Never above the hard limit, which may take a capability that root lacks.
void set_limit(decltype(RLIMIT_CORE) resource, rlim_t wanted, std::string_view what) {
  rlimit limit{};
  check(::getrlimit(resource, &limit), "read the limit on {}", what);
  limit.rlim_cur = limit.rlim_max = std::min(wanted, limit.rlim_max);
  check(::setrlimit(resource, &limit), "limit the worker's {}", what);
}

void drop_bounding_set() {
  for (unsigned long capability = 0;; ++capability) {
    const int held = ::prctl(PR_CAPBSET_READ, capability);
    if (held < 0 && errno == EINVAL) return;
    if (held != 0) check(::prctl(PR_CAPBSET_DROP, capability), "drop capability {}", capability);
  }
}

// Changing user does this too, unless a secure bit that the template inherited says otherwise.
void drop_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  check(::syscall(SYS_capset, &header, none.data()), "drop the worker's capabilities");
}

}  // namespace

void enter_empty_root() {
  // Any folder would do as the mount point, and this one always exists.
  constexpr const char* kMountPoint = "/proc";
  check(::unshare(CLONE_NEWNS), "make a mount namespace for workers");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the workers' mounts private");
  check(::mount("postern", kMountPoint, "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
                "size=4k,mode=0555"),
        "mount the workers' empty root");
  check(::chdir(kMountPoint), "enter the workers' empty root");
  if (::syscall(SYS_pivot_root, ".", ".") == 0) {
    check(::umount2(".", MNT_DETACH), "detach the host's files from the workers");
  } else {
    // An initramfs cannot be pivoted away from, only covered.
    if (errno != EINVAL) check(-1, "switch to the workers' empty root");
    check(::mount(".", "/", nullptr, MS_MOVE, nullptr), "move the workers' empty root");
    check(::chroot("."), "switch to the workers' empty root");
  }
  check(::chdir("/"), "enter the workers' empty root");
}

void drop_privileges(std::uint32_t memory_mib, std::uint64_t file_bytes) {
  set_limit(RLIMIT_CORE, 0, "core dumps");
  set_limit(RLIMIT_FSIZE, file_bytes, "files");
  set_limit(RLIMIT_DATA, rlim_t{memory_mib} << 20U, "memory");
  set_limit(RLIMIT_NOFILE, RLIM_INFINITY, "descriptors");

  const uid_t id = kWorkerUserBase + static_cast<uid_t>(::getpid());
  drop_bounding_set();
  check(::setgroups(0, nullptr), "drop the worker's groups");
  check(::setresgid(id, id, id), "become group {}", id);
  check(::setresuid(id, id, id), "become user {}", id);
  drop_capabilities();
  check(::prctl(PR_SET_DUMPABLE, 0UL), "forbid dumps of the worker");
  check(::prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL), "forbid the worker new privileges");
}

void confine(std::uint32_t memory_mib, const SyscallFilter& filter) {
  drop_privileges(memory_mib);
  filter.load();
}

}  // namespace postern
