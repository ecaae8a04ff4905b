#include "sdk/neutralize/homes.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "common/error.hpp"

namespace postern::neutral {

std::vector<std::filesystem::path> known_homes(const std::filesystem::path& tree) {
  std::vector<std::filesystem::path> homes;
  const auto add = [&homes](const char* home) {
    if (home == nullptr || home[0] != '/') return;
    std::error_code missing;
    std::filesystem::path real = std::filesystem::canonical(home, missing);
    if (!missing) homes.push_back(std::move(real));
  };
  add(std::getenv("HOME"));
  add("/home");
  struct stat status{};
  check(::stat(tree.c_str(), &status), "examine {}", tree.native());
  for (const uid_t user : {uid_t{0}, ::geteuid(), status.st_uid}) {
    passwd account{};
    passwd* found = nullptr;
    char strings[16384];
    if (::getpwuid_r(user, &account, strings, sizeof strings, &found) == 0 && found != nullptr)
      add(account.pw_dir);
  }
  return homes;
}

void refuse_homes(const std::filesystem::path& tree, const std::vector<std::filesystem::path>& homes) {
  if (tree == "/") throw Error("refusing to neutralize /: name a checkout");
  for (const std::filesystem::path& home : homes) {
    if (std::mismatch(tree.begin(), tree.end(), home.begin(), home.end()).first != tree.end()) continue;
    throw Error("refusing to neutralize {}, which {} a home directory: name a checkout", tree.native(),
                tree == home ? "is" : "holds");
  }
}

}  // namespace postern::neutral
