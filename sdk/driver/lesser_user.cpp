#include "sdk/driver/lesser_user.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <future>

#include "common/error.hpp"
#include "common/host/files.hpp"
#include "common/privileges/privileges.hpp"
#include "postern/driver.hpp"

namespace postern::harness {
namespace {

constexpr uid_t kNobody = 65534;

using CapabilitySets = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

bool has_capability(unsigned capability) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  CapabilitySets sets{};
  check(::syscall(SYS_capget, &header, sets.data()), "read the process's capabilities");
  return (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

// Whether a thread can become `user`, and then write in `folder` if there is one. Unlike libc's wrappers, the
// bare system calls change only that thread.
bool try_as_user(uid_t user, const char* folder = nullptr) {
  const auto attempt = [&] {
    if (user != 0 &&
        (::syscall(SYS_setgroups, 0, nullptr) != 0 || ::syscall(SYS_setresgid, user, user, user) != 0 ||
         ::syscall(SYS_setresuid, user, user, user) != 0)) {
      if (errno != EPERM && errno != EINVAL) check(-1, "become user {}", user);
      return false;
    }
    drop_capabilities();
    return folder == nullptr || ::access(folder, W_OK | X_OK) == 0;
  };
  return std::async(std::launch::async, attempt).get();
}

}  // namespace

uid_t choose_lesser_user() {
  if (!has_capability(CAP_CHOWN) || !has_capability(CAP_DAC_OVERRIDE)) return 0;
  for (const uid_t user : {kWorkerUserBase + static_cast<uid_t>(::getpid()), kNobody}) {
    if (try_as_user(user)) return user;
  }
  return 0;
}

std::string temporary_folder_for(uid_t user) {
  for (const fs::path& folder : {fs::temp_directory_path(), fs::path("/tmp"), fs::path("/var/tmp")}) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (!error && try_as_user(user, real.c_str())) return real;
  }
  throw Refused(
      fmt::format("the task goes on as user {}, who can write in none of $TMPDIR, /tmp and /var/tmp", user));
}

void become_lesser_user(uid_t user) {
  const rlimit none{};
  check(::setrlimit(RLIMIT_CORE, &none), "limit the process's core dumps");
  // Without CAP_SETPCAP the bounding set stays, and no_new_privs keeps it out of reach.
  if (has_capability(CAP_SETPCAP)) drop_bounding_set();
  become_user(user);
}

}  // namespace postern::harness
