// Reading, writing and locking files, with errors that name the file.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.hpp"

namespace postern {

namespace fs = std::filesystem;

Descriptor open_file(const fs::path& path, int flags, mode_t mode = 0);
// Throws past `most` bytes, so that a device or an endless pipe is refused quickly.
std::string read_file(const fs::path& path, std::size_t most = std::size_t{64} << 20U);
// For files that may vanish at any moment, as those of processes and cgroups do.
std::optional<std::string> try_read_file(const fs::path& path, int directory = AT_FDCWD);
bool write_all(int fd, std::string_view bytes);
// For a control file of the kernel's. Sets errno on failure.
bool try_write_file(const fs::path& path, std::string_view text);
// A reader, and a crash, sees the old content or the new.
void replace_file(const fs::path& path, std::string_view content, mode_t mode);
// The same, unless the file has this content already. Then it needs no room.
void update_file(const fs::path& path, std::string_view content, mode_t mode);

// A file in memory, to be read from its start.
Descriptor memory_file(std::string_view content = {});

// Reads a directory name by name. std::filesystem would parse a whole path for each.
class Directory {
 public:
  // One that cannot be opened has no names.
  explicit Directory(const fs::path& path) : stream_(::opendir(path.c_str())) {}

  // Null at the end. It leaves out "." and "..", and the name lasts until the next call.
  const char* next();
  int fd() const { return stream_ ? ::dirfd(stream_.get()) : -1; }

 private:
  struct Close {
    void operator()(DIR* stream) const { ::closedir(stream); }
  };

  std::unique_ptr<DIR, Close> stream_;
};

// Gives the directory exactly this mode, whatever the umask, and makes its missing parents.
void make_directory(const fs::path& path, mode_t mode);
// The names in a directory; none if it is missing.
std::vector<std::string> list_directory(const fs::path& path);
void remove_tree(const fs::path& path);
// An exclusive lock that lasts as long as the descriptor; empty if another process holds it.
Descriptor try_lock(const fs::path& path);

// Is `path` equal to `parent`, or below it? Both must be normal.
bool is_within(const fs::path& path, const fs::path& parent);
// `path` with `from`, which it is within, replaced by `to`.
fs::path rebase(const fs::path& path, const fs::path& from, const fs::path& to);
// A name for what a descriptor refers to, for calls that take only paths.
fs::path path_of(int fd);

// The parts between separators, without empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

}  // namespace postern
