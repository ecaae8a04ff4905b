// The seccomp filter of a command under `postern run`.
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <memory>

#include "common/error.hpp"
#include "run/launch.hpp"

namespace postern {

void install_syscall_filter(FilterOptions options) {
  const std::unique_ptr<void, decltype(&::seccomp_release)> filter(::seccomp_init(SCMP_ACT_ALLOW),
                                                                   ::seccomp_release);
  const auto require = [](int result) {
    if (result != 0) throw Error("cannot install the sandbox's seccomp filter: {}", describe_errno(-result));
  };
  const auto refuse = [&](int call, std::uint32_t error, std::initializer_list<scmp_arg_cmp> when = {}) {
    require(::seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(error), call,
                                     static_cast<unsigned>(when.size()), when.begin()));
  };
  require(filter ? 0 : -ENOMEM);
  // 32-bit calls hide socket()'s arguments from this filter, and skip the setsockopt hook.
  require(::seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)));

  for (const int call : {SCMP_SYS(socket), SCMP_SYS(socketpair)}) {
    refuse(call, EPERM, {{0, SCMP_CMP_GT, AF_NETLINK}});
    for (scmp_datum_t family = 0; family < AF_NETLINK; ++family) {
      if (options.refuses_sockets || (family != AF_UNIX && family != AF_INET && family != AF_INET6))
        refuse(call, EPERM, {{0, SCMP_CMP_EQ, family}});
    }
  }
  // A ring creates sockets without a call to filter. Programs fall back when it is missing.
  refuse(SCMP_SYS(io_uring_setup), ENOSYS);
  // Either could type a command into the shell that shares the terminal. The kernel reads 32 bits.
  for (const scmp_datum_t request : {scmp_datum_t{TIOCSTI}, scmp_datum_t{TIOCLINUX}}) {
    refuse(SCMP_SYS(ioctl), EPERM, {{1, SCMP_CMP_MASKED_EQ, 0xffffffff, request}});
  }
  // The user's keyring is the host's, and request_key() makes the host look up a name.
  for (const int call : {SCMP_SYS(keyctl), SCMP_SYS(add_key), SCMP_SYS(request_key)}) refuse(call, ENOSYS);
  for (const int call : {SCMP_SYS(bpf), SCMP_SYS(perf_event_open), SCMP_SYS(syslog)}) refuse(call, EPERM);
  if (options.refuses_mount_namespaces) {
    constexpr scmp_datum_t kUnshareEmptyMounts = 0x00100000;  // UNSHARE_EMPTY_MNTNS
    for (const scmp_datum_t flag : {scmp_datum_t{CLONE_NEWNS}, kUnshareEmptyMounts})
      refuse(SCMP_SYS(unshare), EPERM, {{0, SCMP_CMP_MASKED_EQ, flag, flag}});
    refuse(SCMP_SYS(clone), EPERM, {{0, SCMP_CMP_MASKED_EQ, CLONE_NEWNS, CLONE_NEWNS}});
    refuse(SCMP_SYS(setns), EPERM);
    // Its flags are out of the filter's sight. libc falls back to clone().
    refuse(SCMP_SYS(clone3), ENOSYS);
  }
  // This also sets no_new_privs.
  require(::seccomp_load(filter.get()));
}

}  // namespace postern
