#include "common/privileges/privileges.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "common/error.hpp"

namespace postern {

void drop_bounding_set() {
  for (unsigned long capability = 0;; ++capability) {
    const int held = ::prctl(PR_CAPBSET_READ, capability);
    if (held < 0 && errno == EINVAL) return;
    if (held != 0) check(::prctl(PR_CAPBSET_DROP, capability), "drop capability {}", capability);
  }
}

void drop_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  check(::syscall(SYS_capset, &header, none.data()), "drop the process's capabilities");
}

void become_user(uid_t id) {
  if (id != 0) {
    check(::setgroups(0, nullptr), "drop the process's groups");
    check(::setresgid(id, id, id), "become group {}", id);
    check(::setresuid(id, id, id), "become user {}", id);
  }
  // Changing user does this too, unless a secure bit that the process inherited says otherwise.
  drop_capabilities();
  check(::prctl(PR_SET_DUMPABLE, 0UL), "forbid dumps of the process");
  check(::prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL), "forbid new privileges");
}

}  // namespace postern
