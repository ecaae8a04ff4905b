// Opens the file behind an audit log.
#include <fcntl.h>
#include <sys/stat.h>

#include "agent/audit/audit_log.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

// Walks to the file one name at a time, so that no link can be swapped in behind the check.
Descriptor open_without_foreign_links(const fs::path& path, int flags) {
  Descriptor at = open_file("/", O_PATH);
  for (auto name = std::next(path.begin()); name != path.end(); ++name) {
    struct stat info{};
    const bool link =
        ::fstatat(at.get(), name->c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(info.st_mode);
    if (link && info.st_uid != 0) {
      throw Error(
          "the audit log {} is reached through a link that root does not own ({}): name the real file",
          path.native(), name->native());
    }
    const int wanted =
        (std::next(name) == path.end() ? flags : O_PATH | O_DIRECTORY) | (link ? 0 : O_NOFOLLOW);
    at.reset(check(::openat(at.get(), name->c_str(), wanted | O_CLOEXEC | O_NOCTTY, 0640),
                   "open the audit log {}", path.native()));
  }
  return at;
}

}  // namespace

Descriptor open_audit_file(const fs::path& path, gid_t readers) {
  if (path == "-" || path == "/dev/stdout" || path == "/dev/stderr") {
    const int stream = path == "/dev/stderr" ? STDERR_FILENO : STDOUT_FILENO;
    return Descriptor(check(::fcntl(stream, F_DUPFD_CLOEXEC, 3), "write the audit log to {}", path.native()));
  }
  Descriptor file = open_without_foreign_links(fs::absolute(path), O_RDWR | O_APPEND | O_CREAT);
  struct stat info{};
  check(::fstat(file.get(), &info), "open the audit log {}", path.native());
  if (!S_ISREG(info.st_mode)) return file;
  if (info.st_size == 0 && info.st_uid == 0) {
    check(::fchown(file.get(), 0, readers), "set the group of {}", path.native());
  }
  // A crash may have torn the last line: the next record must not be lost with it.
  if (char last = '\n';
      info.st_size > 0 && ::pread(file.get(), &last, 1, info.st_size - 1) == 1 && last != '\n') {
    write_all(file.get(), "\n");
  }
  return file;
}

}  // namespace postern
