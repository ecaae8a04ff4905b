#include "common/host/trusted_path.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <cerrno>
#include <climits>

namespace postern {
namespace {

bool belongs_to_root(const Descriptor& file) {
  struct stat info{};
  return ::fstat(file.get(), &info) == 0 && info.st_uid == 0;
}

// What to open in the link's folder, in order to follow this very link: by now its name may be another's.
// Empty, which opens nothing, if it cannot be read.
std::string target_of_link(const Descriptor& link, const fs::path& name) {
  // Only the kernel can follow /proc/self/fd/N to a pipe, and nobody can rename it.
  if (struct statfs system{}; ::fstatfs(link.get(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
    return name;
  std::array<char, PATH_MAX> target{};
  return ::readlinkat(link.get(), "", target.data(), target.size() - 1) < 0 ? "" : target.data();
}

}  // namespace

TrustedFile open_trusted_path(const fs::path& path, TrustedLinks trusted, int flags, mode_t mode) {
  Descriptor at = open_file("/", O_PATH);
  const fs::path names = path.relative_path();
  for (auto name = names.begin(); name != names.end(); ++name) {
    // Each name is opened before it is judged, so that none can be swapped behind the check.
    const Descriptor entry(::openat(at.get(), name->c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat info{};
    const bool is_link = entry && ::fstat(entry.get(), &info) == 0 && S_ISLNK(info.st_mode);
    if (is_link &&
        (info.st_uid != 0 || (trusted == TrustedLinks::roots_in_roots_folders && !belongs_to_root(at))))
      return {.foreign_link = *name};
    const std::string target = is_link ? target_of_link(entry, *name) : name->native();
    const int wanted =
        (std::next(name) == names.end() ? flags : O_PATH | O_DIRECTORY) | (is_link ? 0 : O_NOFOLLOW);
    const int next = ::openat(at.get(), target.c_str(), wanted | O_CLOEXEC | O_NOCTTY, mode);
    if (next < 0) return {.error = errno};
    at.reset(next);
  }
  return {.file = std::move(at)};
}

}  // namespace postern
