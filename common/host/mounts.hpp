// The mount table, and the two file systems that postern mounts where the machine has none.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/host/files.hpp"

namespace postern {

struct Mount {
  std::string device;  // major:minor
  fs::path root;       // the folder of the file system that shows at `point`
  fs::path point;
  std::string type;
  std::string options;  // the file system's
};

std::vector<Mount> parse_mounts(std::string_view mountinfo);
std::vector<Mount> read_mounts();
// The mount that a canonical path is on.
const Mount* mount_holding(const std::vector<Mount>& mounts, const fs::path& path);
// The names under which `view` shows the file that has this canonical path in `mounts`.
std::vector<fs::path> names_in(const std::vector<Mount>& view, const std::vector<Mount>& mounts,
                               const fs::path& path);

enum class FileSystem : std::uint8_t { tmpfs, bpf, cgroup2 };

bool is_on(const fs::path& path, FileSystem file_system);
// Makes a root-only directory, and mounts the file system there unless the directory is on one already.
void ensure_on(const fs::path& directory, FileSystem file_system);
// Empties such a directory, unmounts it if it is a mount, and removes it.
void discard_directory(const fs::path& directory);

}  // namespace postern
