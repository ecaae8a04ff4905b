#include "agent/core/files/audit_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/error.hpp"
#include "common/host/child.hpp"
#include "common/host/trusted_path.hpp"

namespace postern {
namespace {

Descriptor open_without_foreign_links(const fs::path& path, int flags) {
  TrustedFile found = open_trusted_path(path, TrustedLinks::roots, flags, 0640);
  if (!found.foreign_link.empty()) {
    throw Error("the audit log {} is reached through a link that root does not own ({}): name the real file",
                path.native(), found.foreign_link.native());
  }
  if (!found.file)
    throw Error("cannot open the audit log {}: {}", path.native(), describe_errno(found.error));
  return std::move(found.file);
}

}  // namespace

std::optional<int> stream_named(const fs::path& name) {
  if (name == "-" || name == "/dev/stdout") return STDOUT_FILENO;
  if (name == "/dev/stderr") return STDERR_FILENO;
  return std::nullopt;
}

Descriptor open_audit_file(const fs::path& path, gid_t readers) {
  if (const std::optional<int> stream = stream_named(path))
    return Descriptor(
        check(::fcntl(*stream, F_DUPFD_CLOEXEC, 3), "write the audit log to {}", path.native()));
  Descriptor file = open_without_foreign_links(fs::absolute(path), O_RDWR | O_APPEND | O_CREAT);
  struct stat info{};
  check(::fstat(file.get(), &info), "open the audit log {}", path.native());
  if (!S_ISREG(info.st_mode)) return file;
  if (info.st_size == 0 && info.st_uid == 0) {
    check(::fchown(file.get(), 0, readers), "set the group of {}", path.native());
  }
  return file;
}

fs::path runs_beside(const fs::path& log) {
  return log.native() + ".runs";
}

Descriptor open_audit_folder(const fs::path& folder) {
  return open_without_foreign_links(fs::absolute(folder) / ".", O_PATH | O_DIRECTORY);
}

fs::path LogFile::settle() {
  Descriptor file = open();
  const fs::path opened = path_of(file.get());
  if (fs::is_regular_file(opened) && !stream_named(path)) return path = fs::read_symlink(opened);
  stream = std::move(file);
  keep = 0;
  return {};
}

Descriptor LogFile::open() const {
  return stream ? duplicate(stream.get()) : open_audit_file(path, readers);
}

std::uint64_t LogFile::inode() const {
  struct stat info{};
  return ::stat(path.c_str(), &info) == 0 ? info.st_ino : 0;
}

// Asking for twice as much first leaves the log some room too.
Descriptor LogFile::hold_room() const {
  // Enough to declare a loss, and for an ordinary run record.
  constexpr off_t kBytes = 32 << 10;
  Descriptor spare(::open(path.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  if (::fallocate(spare.get(), 0, 0, 2 * kBytes) != 0 || ::ftruncate(spare.get(), kBytes) != 0) return {};
  return spare;
}

void LogFile::make_room() const {
  const Descriptor file = open();
  struct stat info{};
  if (::fstat(file.get(), &info) == 0) ::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, info.st_size, 64 << 10);
}

void LogFile::rotate() const {
  if (keep == 0) throw Error("the audit log {} is not one that is rotated", path.native());
  const auto numbered = [&](unsigned number) {
    return fs::path(fmt::format("{}.{}", path.native(), number));
  };
  // An attempt that failed half way has left a hole, and must not push out another file.
  unsigned hole = 1;
  while (hole < keep && ::access(numbered(hole).c_str(), F_OK) == 0) ++hole;
  for (unsigned number = hole; number > 0; --number) {
    const fs::path from = number == 1 ? path : numbered(number - 1);
    check(::rename(from.c_str(), numbered(number).c_str()), "rotate the audit log {}", from.native());
  }
}

}  // namespace postern
