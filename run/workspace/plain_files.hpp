// File operations for trees that a sandbox has written. None goes through a link, or waits on a pipe.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/host/files.hpp"

namespace postern::workspace {

constexpr std::size_t kMaxFileBytes = std::size_t{512} << 20U;
// For a folder. It leaves room below PATH_MAX for the names of git's files.
constexpr std::size_t kMaxPathBytes = 3500;

struct File {
  std::string content;
  mode_t mode = 0644;
  timespec modified{.tv_nsec = UTIME_NOW};  // git compares an index's time with those of its entries
};

struct Entry {
  std::string name;
  fs::file_type type = fs::file_type::none;

  bool is_folder() const { return type == fs::file_type::directory; }
  // In any case, as some file systems ignore it.
  bool is_named(std::string_view wanted) const;
};

// Empty, with errno set, on failure.
Descriptor open_plain(const fs::path& path, int flags);
// `not_found` also if a link is on the way to it.
fs::file_type type_of(const fs::path& path);
bool is_there(const fs::path& path);
bool is_callers(const fs::path& path);
// Changes whenever the file is written or replaced. 0 if it is missing.
std::int64_t stamp_of(const fs::path& path);

// Nothing unless it is a regular file. Throws Error if it cannot be read, or is over kMaxFileBytes.
std::optional<File> read_plain(const fs::path& path);
// The first bytes of a regular file; none if it cannot be read.
std::string read_start(const fs::path& path, std::size_t size);
// Nothing, with errno set, if the folder cannot be both listed and entered.
std::optional<std::vector<Entry>> list_plain(const fs::path& folder);

// The next four make missing parents, and throw Error.
void make_folders(const fs::path& folder);
void create_file(const fs::path& path, const File& file);
// Replaces a file that is at `to`.
void rename_plain(const fs::path& from, const fs::path& to);
// Also to another file system. Nothing may be at `to`.
void move_tree(const fs::path& from, const fs::path& to);
// A missing file is no error.
void remove_plain(const fs::path& path);
// Gives the owner these permissions too, if that is the caller.
void grant_owner(const fs::path& path, mode_t permissions);

// What a walk does with a folder of the caller's that has no permissions.
enum class Closed : std::uint8_t { skip, open };
// Shows `visit` each folder, the shallowest first, and goes on into the entries that it leaves.
using Visit = std::function<void(const fs::path& folder, std::vector<Entry>& entries)>;
void walk(const fs::path& top, Closed closed, const Visit& visit);

}  // namespace postern::workspace
