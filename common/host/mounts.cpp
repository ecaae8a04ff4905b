#include "common/host/mounts.hpp"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/error.hpp"

namespace postern {
namespace {

// The kernel writes a space, a tab, a line end and a backslash as \ooo.
std::string unescape(std::string_view field) {
  std::string text;
  for (std::size_t at = 0; at < field.size(); ++at) {
    unsigned code = 0;
    if (field[at] == '\\' && at + 3 < field.size() &&
        std::from_chars(&field[at + 1], &field[at + 3] + 1, code, 8).ec == std::errc{}) {
      text += static_cast<char>(code);
      at += 3;
    } else {
      text += field[at];
    }
  }
  return text;
}

}  // namespace

std::vector<Mount> parse_mounts(std::string_view mountinfo) {
  std::vector<Mount> mounts;
  for (const std::string_view line : split(mountinfo, "\n")) {
    const std::vector<std::string_view> fields = split(line, " ");
    if (fields.size() < 9) continue;
    const auto dash = std::find(fields.begin() + 6, fields.end() - 1, "-");
    if (dash == fields.end() - 1) continue;
    mounts.push_back({std::string(fields[2]), unescape(fields[3]), unescape(fields[4]), std::string(dash[1]),
                      std::string(fields.back())});
  }
  return mounts;
}

std::vector<Mount> read_mounts() {
  return parse_mounts(read_file("/proc/self/mountinfo"));
}

const Mount* mount_holding(const std::vector<Mount>& mounts, const fs::path& path) {
  const Mount* best = nullptr;
  for (const Mount& mount : mounts) {
    if (is_within(path, mount.point) && (best == nullptr || is_within(mount.point, best->point)))
      best = &mount;
  }
  return best;
}

std::vector<fs::path> names_in(const std::vector<Mount>& view, const std::vector<Mount>& mounts,
                               const fs::path& path) {
  std::vector<fs::path> names;
  const Mount* own = mount_holding(mounts, path);
  if (own == nullptr) return names;
  const fs::path inner = rebase(path, own->point, own->root);
  for (const Mount& mount : view) {
    if (mount.device != own->device || !is_within(inner, mount.root)) continue;
    const fs::path name = rebase(inner, mount.root, mount.point);
    if (mount_holding(view, name) == &mount) names.push_back(name);
  }
  return names;
}

bool is_on(const fs::path& path, FileSystem file_system) {
  constexpr std::array<std::uint32_t, 3> kMagic{TMPFS_MAGIC, BPF_FS_MAGIC, CGROUP2_SUPER_MAGIC};
  struct statfs info{};
  return ::statfs(path.c_str(), &info) == 0 &&
         static_cast<std::uint32_t>(info.f_type) == kMagic.at(static_cast<std::size_t>(file_system));
}

void ensure_on(const fs::path& directory, FileSystem file_system) {
  make_directory(directory, 0700);
  if (is_on(directory, file_system)) return;
  const char* type = file_system == FileSystem::bpf ? "bpf" : "tmpfs";
  check(::mount("postern", directory.c_str(), type, MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700"),
        "mount a {} file system at {}", type, directory.native());
  make_directory(directory, 0700);
}

void discard_directory(const fs::path& directory) {
  // A mount namespace made meanwhile has a copy of the mount, which would keep the content alive. What
  // cannot be removed is the kernel's own, in the root of a bpffs.
  std::error_code ignored;
  for (const std::string& name : list_directory(directory)) fs::remove_all(directory / name, ignored);
  ::umount2(directory.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  remove_tree(directory);
}

}  // namespace postern
