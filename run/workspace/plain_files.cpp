#include "run/workspace/plain_files.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <deque>

#include "common/error.hpp"

namespace postern::workspace {
namespace {

fs::file_type type_in(mode_t mode) {
  if (S_ISREG(mode)) return fs::file_type::regular;
  if (S_ISDIR(mode)) return fs::file_type::directory;
  return S_ISLNK(mode) ? fs::file_type::symlink : fs::file_type::unknown;
}

Descriptor open_or_make_folder(const fs::path& folder) {
  Descriptor found = open_plain(folder, O_PATH | O_DIRECTORY);
  if (!found && errno == ENOENT) {
    const Descriptor parent = open_or_make_folder(folder.parent_path());
    if (::mkdirat(parent.get(), folder.filename().c_str(), 0777) == 0 || errno == EEXIST)
      found = open_plain(folder, O_PATH | O_DIRECTORY);
    // As in a repository that a group shares.
    if (struct stat above{}; found && ::fstat(parent.get(), &above) == 0 && (above.st_mode & S_ISGID) != 0)
      ::chmod(path_of(found.get()).c_str(), above.st_mode & 07777);
  }
  check(found.get(), "make the folder {}", folder.native());
  return found;
}

bool try_rename(const fs::path& from, const fs::path& to) {
  const Descriptor target = open_or_make_folder(to.parent_path());
  const Descriptor source = open_plain(from.parent_path(), O_PATH | O_DIRECTORY);
  return source &&
         ::renameat(source.get(), from.filename().c_str(), target.get(), to.filename().c_str()) == 0;
}

std::optional<std::string> read_bytes(const Descriptor& file, std::size_t size) {
  std::string bytes(size, '\0');
  std::size_t filled = 0;
  for (ssize_t count = 1; filled < size && count > 0; filled += static_cast<std::size_t>(count)) {
    if ((count = ::read(file.get(), &bytes[filled], size - filled)) < 0) return std::nullopt;
  }
  bytes.resize(filled);
  return bytes;
}

}  // namespace

bool Entry::is_named(std::string_view wanted) const {
  return name.size() == wanted.size() && ::strncasecmp(name.data(), wanted.data(), wanted.size()) == 0;
}

Descriptor open_plain(const fs::path& path, int flags) {
  if ((flags & O_PATH) == 0) flags |= O_NONBLOCK | O_NOCTTY;
  open_how how{.flags = static_cast<unsigned>(flags | O_NOFOLLOW | O_CLOEXEC),
               .resolve = RESOLVE_NO_SYMLINKS};
  return Descriptor(static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)));
}

fs::file_type type_of(const fs::path& path) {
  struct stat info{};
  return ::fstat(open_plain(path, O_PATH).get(), &info) == 0 ? type_in(info.st_mode)
                                                             : fs::file_type::not_found;
}

bool is_there(const fs::path& path) {
  return static_cast<bool>(open_plain(path, O_PATH));
}

bool is_callers(const fs::path& path) {
  struct stat info{};
  return ::lstat(path.c_str(), &info) == 0 && info.st_uid == ::geteuid();
}

std::int64_t stamp_of(const fs::path& path) {
  struct stat info{};
  if (::lstat(path.c_str(), &info) != 0) return 0;
  return info.st_ctim.tv_sec * 1'000'000'000 + info.st_ctim.tv_nsec;
}

std::optional<File> read_plain(const fs::path& path) {
  const Descriptor file = open_plain(path, O_RDONLY);
  if (!file && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENXIO)) return std::nullopt;
  struct stat info{};
  check(file ? ::fstat(file.get(), &info) : -1, "read {}", path.native());
  if (!S_ISREG(info.st_mode)) return std::nullopt;
  const auto size = static_cast<std::size_t>(info.st_size);
  if (size > kMaxFileBytes)
    throw Error("{} is over the limit of {} MiB", path.native(), kMaxFileBytes >> 20U);
  std::optional<std::string> content = read_bytes(file, size);
  check(content ? 0 : -1, "read {}", path.native());
  return File{std::move(*content), info.st_mode & 0777, info.st_mtim};
}

std::string read_start(const fs::path& path, std::size_t size) {
  const Descriptor file = open_plain(path, O_RDONLY);
  struct stat info{};
  if (!file || ::fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode)) return "";
  return read_bytes(file, std::min(size, static_cast<std::size_t>(info.st_size))).value_or("");
}

std::optional<std::vector<Entry>> list_plain(const fs::path& folder) {
  const Descriptor opened = open_plain(folder.native() + "/.", O_RDONLY | O_DIRECTORY);
  if (!opened) return std::nullopt;
  std::vector<Entry> entries;
  alignas(dirent64) std::array<char, 32768> buffer;
  for (ssize_t size = 0; (size = ::getdents64(opened.get(), buffer.data(), buffer.size())) != 0;) {
    if (size < 0) return std::nullopt;
    for (ssize_t at = 0; at < size;) {
      const auto* found = reinterpret_cast<const dirent64*>(buffer.data() + at);
      at += found->d_reclen;
      const std::string_view name = found->d_name;
      if (name == "." || name == "..") continue;
      entries.push_back({std::string(name), found->d_type == DT_UNKNOWN
                                                ? type_of(folder / name)
                                                : type_in(DTTOIF(mode_t{found->d_type}))});
    }
  }
  return entries;
}

void make_folders(const fs::path& folder) {
  open_or_make_folder(folder);
}

void create_file(const fs::path& path, const File& file) {
  const Descriptor folder = open_or_make_folder(path.parent_path());
  const Descriptor made(
      check(::openat(folder.get(), path.filename().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
            "create {}", path.native()));
  if (!write_all(made.get(), file.content)) {
    const std::string cause = describe_errno(errno);
    ::unlinkat(folder.get(), path.filename().c_str(), 0);
    throw Error("cannot write {}: {}", path.native(), cause);
  }
  // Some file systems have no modes.
  ::fchmod(made.get(), file.mode);
  ::futimens(made.get(), std::array{file.modified, file.modified}.data());
}

void rename_plain(const fs::path& from, const fs::path& to) {
  check(try_rename(from, to) ? 0 : -1, "move {} to {}", from.native(), to.native());
}

void move_tree(const fs::path& from, const fs::path& to) {
  if (is_there(to)) throw Error("{} exists", to.native());
  if (try_rename(from, to)) return;
  check(errno == EXDEV ? 0 : -1, "move {} to {}", from.native(), to.native());
  std::error_code error;
  fs::copy(from, to, fs::copy_options::recursive | fs::copy_options::copy_symlinks, error);
  if (error) throw Error("cannot copy {} to {}: {}", from.native(), to.native(), error.message());
  remove_tree(from);
}

void remove_plain(const fs::path& path) {
  const Descriptor folder = open_plain(path.parent_path(), O_PATH | O_DIRECTORY);
  if (folder && ::unlinkat(folder.get(), path.filename().c_str(), 0) == 0) return;
  if (errno != ENOENT && errno != ENOTDIR && errno != EISDIR) check(-1, "remove {}", path.native());
}

void grant_owner(const fs::path& path, mode_t permissions) {
  const Descriptor file = open_plain(path, O_PATH);
  struct stat info{};
  if (::fstat(file.get(), &info) == 0 && (info.st_mode & permissions) != permissions)
    ::chmod(path_of(file.get()).c_str(), (info.st_mode & 07777) | permissions);
}

void walk(const fs::path& top, Closed closed, const Visit& visit) {
  for (std::deque<std::string> waiting{top.native()}; !waiting.empty(); waiting.pop_front()) {
    const fs::path folder = waiting.front();
    auto entries = list_plain(folder);
    if (!entries && errno == EACCES && closed == Closed::open) {
      grant_owner(folder, S_IRWXU);
      entries = list_plain(folder);
    }
    if (!entries) continue;
    visit(folder, *entries);
    for (const Entry& entry : *entries) {
      if (entry.is_folder()) waiting.push_back(folder.native() + '/' + entry.name);
    }
  }
}

}  // namespace postern::workspace
