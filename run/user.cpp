#include "run/user.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "common/error.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

constexpr uid_t kNobody = 65534;

// 0 if it is not set.
std::uint32_t id_from(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return 0;
  const auto id = parse_decimal(text);
  // The highest value means "leave it as it is" to the kernel.
  if (!id || *id >= std::numeric_limits<std::uint32_t>::max())
    throw Error("{} is not an ID: {}", variable, quote(text));
  return static_cast<std::uint32_t>(*id);
}

}  // namespace

User User::for_sandbox() {
  const uid_t caller = id_from("SUDO_UID");
  User user{.uid = caller != 0 ? caller : kNobody,
            .gid = caller != 0 ? id_from("SUDO_GID") : 0,
            .is_caller = caller != 0};
  const passwd* entry = ::getpwuid(user.uid);
  user.name = entry != nullptr ? entry->pw_name : std::to_string(user.uid);
  if (user.gid == 0) user.gid = entry != nullptr && entry->pw_gid != 0 ? entry->pw_gid : kNobody;

  std::error_code error;
  if (caller != 0 && entry != nullptr) user.home = fs::canonical(entry->pw_dir, error);
  if (user.home.empty() || user.home == "/" || !fs::is_directory(user.home, error)) {
    const fs::path homes = fs::canonical("/home", error);
    user.home = error ? "/tmp/home" : homes / user.name;
  }
  return user;
}

bool User::is_member_of(gid_t group) const {
  std::vector<gid_t> groups(1024);
  int count = static_cast<int>(groups.size());
  if (::getgrouplist(name.c_str(), gid, groups.data(), &count) < 0) return false;
  groups.resize(static_cast<std::size_t>(count));
  return std::ranges::count(groups, group) > 0;
}

void become_user(uid_t uid, gid_t gid, const std::vector<gid_t>& groups) {
  for (unsigned long capability = 0; ::prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    check(::prctl(PR_CAPBSET_DROP, capability), "drop capabilities");
  }
  check(::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0), "drop capabilities");
  check(::setgroups(groups.size(), groups.data()), "drop root's groups");
  check(::setresgid(gid, gid, gid), "change to group {}", gid);
  check(::setresuid(uid, uid, uid), "change to user {}", uid);
  check(::prctl(PR_SET_DUMPABLE, 0), "make a process private");
}

}  // namespace postern
