#include "common/host/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "common/error.hpp"

namespace postern {
namespace {

std::optional<std::string> read_up_to(int fd, std::size_t most) {
  std::string content;
  std::array<char, 16384> buffer;
  ssize_t count = 0;
  while (content.size() <= most &&
         (count = TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.size()))) > 0) {
    content.append(buffer.data(), static_cast<std::size_t>(count));
  }
  ::explicit_bzero(buffer.data(), buffer.size());
  if (count < 0) return std::nullopt;
  return content;
}

}  // namespace

Descriptor open_file(const fs::path& path, int flags, mode_t mode) {
  return Descriptor(
      check(::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode), "open {}", path.native()));
}

std::string read_file(const fs::path& path, std::size_t most) {
  const Descriptor file = open_file(path, O_RDONLY);
  std::optional<std::string> content = read_up_to(file.get(), most);
  check(content ? 0 : -1, "read {}", path.native());
  if (content->size() > most) throw Error("{} is larger than the limit of {} bytes", path.native(), most);
  return std::move(*content);
}

std::optional<std::string> try_read_file(const fs::path& path, int directory) {
  const Descriptor file(::openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? read_up_to(file.get(), std::size_t{64} << 20U) : std::nullopt;
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

bool try_write_file(const fs::path& path, std::string_view text) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  return file && write_all(file.get(), text);
}

void replace_file(const fs::path& path, std::string_view content, mode_t mode) {
  const fs::path draft = path.native() + ".new";
  const Descriptor file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, mode);
  try {
    check(write_all(file.get(), content) ? ::fchmod(file.get(), mode) : -1, "write {}", draft.native());
    check(::rename(draft.c_str(), path.c_str()), "replace {}", path.native());
  } catch (const Error&) {
    ::unlink(draft.c_str());
    throw;
  }
}

void update_file(const fs::path& path, std::string_view content, mode_t mode) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file || read_up_to(file.get(), content.size()) != content) replace_file(path, content, mode);
}

Descriptor memory_file(std::string_view content) {
  Descriptor file(check(::memfd_create("postern", MFD_CLOEXEC), "make a file in memory"));
  check(write_all(file.get(), content) ? ::lseek(file.get(), 0, SEEK_SET) : -1, "write a file in memory");
  return file;
}

void make_directory(const fs::path& path, mode_t mode) {
  if (path.has_parent_path() && ::access(path.parent_path().c_str(), F_OK) != 0) {
    make_directory(path.parent_path(), 0755);
  }
  if (::mkdir(path.c_str(), mode) != 0 && errno != EEXIST) check(-1, "make {}", path.native());
  check(::chmod(path.c_str(), mode), "set the mode of {}", path.native());
}

const char* Directory::next() {
  while (const dirent* entry = stream_ ? ::readdir(stream_.get()) : nullptr) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") return entry->d_name;
  }
  return nullptr;
}

std::vector<std::string> list_directory(const fs::path& path) {
  std::vector<std::string> names;
  Directory directory(path);
  while (const char* name = directory.next()) names.emplace_back(name);
  return names;
}

void remove_tree(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (error) throw Error("cannot remove {}: {}", path.native(), error.message());
}

Descriptor try_lock(const fs::path& path) {
  Descriptor file = open_file(path, O_RDONLY);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) check(-1, "lock {}", path.native());
  return {};
}

bool is_within(const fs::path& path, const fs::path& parent) {
  return std::mismatch(parent.begin(), parent.end(), path.begin(), path.end()).first == parent.end();
}

fs::path rebase(const fs::path& path, const fs::path& from, const fs::path& to) {
  return path == from ? to : to / path.lexically_relative(from);
}

fs::path path_of(int fd) {
  return fmt::format("/proc/self/fd/{}", fd);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (std::size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const std::size_t end =
        separators.size() == 1 ? text.find(separators[0], start) : text.find_first_of(separators, start);
    parts.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return parts;
}

}  // namespace postern
