#include "run/workspace/guards.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "common/error.hpp"
#include "run/workspace/git_layout.hpp"
#include "run/workspace/git_program.hpp"

namespace postern::workspace {
namespace {

// It saves starting git for the many repositories that have none. An entry holds its mode in binary.
bool may_have_submodules(const fs::path& git_folder) {
  const auto entries = list_plain(git_folder).value_or(std::vector<Entry>());
  return std::ranges::any_of(entries, [&](const Entry& entry) {
    if (entry.name != "index" && !entry.name.starts_with("sharedindex.")) return false;
    const std::string index = read_start(git_folder / entry.name, kMaxFileBytes);
    return ::memmem(index.data(), index.size(), "\0\0\xe0\0", 4) != nullptr;
  });
}

}  // namespace

bool Guards::is_exposed(const fs::path& path) const {
  return plan_.is_writable(path) && plan_.repository_holding(path) == nullptr &&
         std::ranges::none_of(covered_, [&](const fs::path& top) { return is_within(path, top); });
}

// Follows the path as the kernel would. Returns where it ends; empty if that is nowhere.
fs::path Guards::pin_way_to(const fs::path& path, std::optional<fs::file_type> if_missing, int links_left) {
  fs::path at = "/";
  const fs::path names = path.relative_path();
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (name->empty() || *name == ".") continue;
    if (*name == "..") {
      at = at.parent_path();
      continue;
    }
    const fs::path folder = std::exchange(at, at / *name);
    const bool is_last = std::next(name) == names.end();
    const auto type = if_missing && !is_last ? fs::file_type::directory : if_missing;
    if (type && is_exposed(folder) && !is_there(at)) {
      // The sandbox could change the mode, and make it.
      grant_owner(folder, S_IRWXU);
      if (::access(folder.c_str(), W_OK) != 0 || type_of(folder) != fs::file_type::directory) return {};
      type == fs::file_type::directory ? make_folders(at) : create_file(at, {});
    }
    if (!is_there(at)) return {};
    if (is_exposed(folder)) mounts_.pinned.push_back(at);
    if (type_of(at) != fs::file_type::symlink) continue;
    if (links_left == 0) return {};
    at = pin_way_to(folder / fs::read_symlink(at), type, links_left - 1);
    if (at.empty()) return {};
  }
  return at;
}

void Guards::guard(const fs::path& path, std::optional<fs::file_type> if_missing) {
  const fs::path real = pin_way_to(path, if_missing);
  if (type_of(real) == fs::file_type::regular && fs::hard_link_count(real) > 1) hard_linked_.insert(real);
  if (real.empty() || !is_exposed(real)) return;
  if (std::ranges::count(plan_.roots, real) > 0 && type_of(real) == fs::file_type::directory)
    throw Error("git takes hooks or settings from {}, so the sandbox cannot have it writable", real.native());
  covered_.insert(real);
  mounts_.read_only.push_back({real, real});
  plan_.read_only[real] = stamp_of(real);
}

fs::path Guards::cover(const fs::path& target, const Repository& repository, std::vector<Cover>& covers) {
  fs::path source = repository.store() / std::to_string(covered_.size());
  make_folders(source);
  covered_.insert(target);
  covers.push_back({source, target});
  mounts_.writable.push_back(covers.back());
  return source;
}

// The sandbox gets a copy, since `git switch` and `npm install` write there.
void Guards::guard_hooks(const fs::path& path, const Repository* repository) {
  const fs::path real = pin_way_to(path, fs::file_type::directory);
  if (real.empty()) return;
  if (repository != nullptr && is_exposed(real) && type_of(real) == fs::file_type::directory &&
      std::ranges::none_of(plan_.roots, [&](const fs::path& root) { return is_within(root, real); })) {
    plan_.read_only[real] = stamp_of(real);
    fs::copy(real, cover(real, *repository, plan_.hooks),
             fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  }
  guard(real, std::nullopt);
  for (const Entry& hook : list_plain(real).value_or(std::vector<Entry>())) {
    if (!hook.name.ends_with(".sample")) guard(real / hook.name, fs::file_type::regular);
  }
}

void Guards::guard_trusted(const Trusted& trusted, const fs::path& work_tree, const Repository* repository) {
  for (const fs::path& path : trusted.hooks) {
    if (path.is_absolute() || !work_tree.empty()) guard_hooks(work_tree / path, repository);
  }
  for (const auto* paths : {&trusted.files, &trusted.programs}) {
    for (const fs::path& path : *paths) {
      if (path.is_absolute() || !work_tree.empty()) guard(work_tree / path, fs::file_type::regular);
    }
  }
}

void Guards::guard_hard_links() {
  if (hard_linked_.empty()) return;
  const std::set<fs::path> files = hard_linked_;
  for (const fs::path& root : plan_.roots) {
    walk(root, Closed::skip, [&](const fs::path& folder, std::vector<Entry>& entries) {
      if (!is_exposed(folder)) return entries.clear();
      for (const Entry& entry : entries) {
        std::error_code gone;
        const auto is_same = [&](const fs::path& file) {
          return fs::equivalent(folder / entry.name, file, gone);
        };
        if (entry.type == fs::file_type::regular && std::ranges::any_of(files, is_same))
          guard(folder / entry.name, std::nullopt);
      }
    });
  }
}

void Guards::guard_submodules(const fs::path& work_tree, const fs::path& git_folder) {
  if (!may_have_submodules(git_folder)) return;
  const Repository* repository = plan_.repository_holding(git_folder);
  for (const auto& [name, stages] : list_index(git_folder, git_folder / "index")) {
    if (std::ranges::none_of(stages, [](const std::string& stage) { return stage.starts_with("160000 "); }))
      continue;
    const fs::path path = pin_way_to(work_tree / name, fs::file_type::directory);
    if (path.empty() || !is_exposed(path) || type_of(path) != fs::file_type::directory) continue;
    if (const fs::path named = named_git_folder(path); !named.empty()) {
      guard(named, fs::file_type::directory);
    } else if (repository != nullptr && fs::is_empty(path)) {
      cover(path, *repository, plan_.submodules);
    } else {
      guard(path, std::nullopt);
    }
  }
}

}  // namespace postern::workspace
