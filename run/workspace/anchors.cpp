#include "run/workspace/anchors.hpp"

#include <fcntl.h>

#include <set>

#include "run/workspace/plain_files.hpp"

namespace postern::workspace {
namespace {

void rename_in(Plan& plan, const std::function<void(fs::path&)>& rename) {
  for (auto* paths : {&plan.roots, &plan.skipped}) {
    for (fs::path& path : *paths) rename(path);
  }
  for (Repository& repository : plan.repositories) rename(repository.path);
  for (auto* covers : {&plan.submodules, &plan.hooks}) {
    for (Cover& cover : *covers) rename(cover.source), rename(cover.target);
  }
  for (RelativeHooks& hooks : plan.relative_hooks) rename(hooks.work_tree), rename(hooks.repository);
  for (Stamps* stamps : {&plan.read_only, &plan.tool_files}) {
    for (const auto& [name, stamp] : std::exchange(*stamps, {})) {
      fs::path path = name;
      rename(path);
      (*stamps)[path] = stamp;
    }
  }
}

}  // namespace

Anchors::Anchors(const Plan& plan) {
  std::set<fs::path> paths(plan.roots.begin(), plan.roots.end());
  for (const Repository& repository : plan.repositories)
    paths.insert({repository.path, repository.path.parent_path()});
  for (const fs::path& path : paths) {
    if (Descriptor folder = open_plain(path, O_PATH | O_DIRECTORY))
      folders_.emplace_back(path, std::move(folder));
  }
}

void Anchors::update(Plan& plan) {
  for (const auto& folder : folders_) {
    const fs::path from = folder.first;
    const fs::path to = fs::read_symlink(path_of(folder.second.get()));
    // One that was removed has " (deleted)" after its name.
    if (std::error_code gone; to == from || !fs::equivalent(to, path_of(folder.second.get()), gone)) continue;
    const bool was_writable = plan.is_writable(from);
    const auto rename = [&](fs::path& path) {
      if (is_within(path, from)) path = rebase(path, from, to);
    };
    rename_in(plan, rename);
    for (auto& each : folders_) rename(each.first);
    if (was_writable && !plan.is_writable(to)) plan.roots.push_back(to);
  }
}

}  // namespace postern::workspace
