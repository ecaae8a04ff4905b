#include "run/closed_folders.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <map>
#include <set>

#include "common/error.hpp"
#include "run/workspace/plain_files.hpp"

namespace postern {
namespace {

// The highest one; empty if the calling process can reach the path.
fs::path closed_folder_above(const fs::path& path) {
  fs::path folder;
  for (const fs::path& name : path) {
    if (!workspace::open_plain(folder / name, O_PATH)) return errno == EACCES ? folder : fs::path();
    folder /= name;
  }
  return {};
}

}  // namespace

void open_ways_to(const std::vector<fs::path>& paths, const User& user, const std::vector<gid_t>& groups) {
  check(::setgroups(groups.size(), groups.data()), "drop root's groups");
  std::map<fs::path, std::set<fs::path>> closed;
  ::setfsgid(user.gid), ::setfsuid(user.uid);
  for (const fs::path& path : paths) {
    if (const fs::path folder = closed_folder_above(path); !folder.empty()) closed[folder].insert(path);
  }
  ::setfsuid(0), ::setfsgid(0);
  if (closed.empty()) return;

  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make its mounts private");
  const mode_t callers_mask = ::umask(022);
  for (const auto& [folder, below] : closed) {
    std::map<fs::path, Descriptor> sources;
    for (const fs::path& path : below) sources[path] = workspace::open_plain(path, O_PATH);
    const Descriptor point = workspace::open_plain(folder, O_PATH);
    check(::mount("postern", path_of(point.get()).c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755"),
          "cover {}", folder.native());
    fs::path last;
    for (const auto& [path, source] : sources) {
      if (!last.empty() && is_within(path, last)) continue;
      last = path;
      fs::is_directory(path_of(source.get())) ? workspace::make_folders(path)
                                              : workspace::create_file(path, {});
      const Descriptor target = workspace::open_plain(path, O_PATH);
      check(::mount(path_of(source.get()).c_str(), path_of(target.get()).c_str(), nullptr, MS_BIND | MS_REC,
                    nullptr),
            "reach {}", path.native());
    }
  }
  ::umask(callers_mask);
}

}  // namespace postern
