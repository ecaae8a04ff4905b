#include "run/private_files.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "run/workspace/plain_files.hpp"
#include "run/workspace/report.hpp"

namespace postern {
namespace {

dev_t device_of(const fs::path& path) {
  struct stat info{};
  return ::lstat(path.c_str(), &info) == 0 ? info.st_dev : 0;
}

// Stays off the shared paths, and enters a folder only if `enters` says so.
void walk_private(const fs::path& top, const std::function<bool(const fs::path&, bool is_folder)>& enters) {
  const dev_t device = device_of(top);
  workspace::walk(top, workspace::Closed::skip, [&](const fs::path& folder, auto& entries) {
    std::erase_if(entries, [&](const workspace::Entry& entry) {
      return device_of(folder / entry.name) != device || !enters(folder / entry.name, entry.is_folder());
    });
  });
}

}  // namespace

PrivateFiles::PrivateFiles(std::vector<fs::path> tops) : tops_(std::move(tops)) {
  for (const fs::path& top : tops_) {
    walk_private(top, [&](const fs::path& path, bool) { return known_.insert(path).second; });
  }
}

std::string PrivateFiles::describe_added() const {
  std::vector<std::string> added;
  for (const fs::path& top : tops_) {
    walk_private(top, [&](const fs::path& path, bool is_folder) {
      if (known_.contains(path)) return true;
      added.push_back(path.native() + (is_folder ? "/" : ""));
      return false;
    });
  }
  // Tools' caches come last.
  std::ranges::sort(added, {},
                    [](const std::string& path) { return std::pair(path.find("/.") != path.npos, path); });
  return workspace::some_of(added);
}

}  // namespace postern
