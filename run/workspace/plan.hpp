// What is found and made before a run, and needed to finish it. It is stored, so that it outlives a reboot.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/host/files.hpp"

namespace postern::workspace {

// The folder, in a repository's git folder, for the copies that runs make of it.
constexpr std::string_view kStoreName = "postern";

// A git folder that existed at the start. The sandbox sees `copy()` at its path.
struct Repository {
  fs::path path;
  std::string name;                  // of this run's store
  std::vector<std::string> parts;    // "" for itself, and those of its submodules and linked worktrees
  std::vector<std::string> trusted;  // where, in any of its work trees, git takes hooks or settings from

  fs::path store() const { return path / kStoreName / name; }
  fs::path copy() const { return store() / "git"; }
  // How things stood at the start.
  fs::path base() const { return store() / "base"; }
  // For what is not brought back.
  fs::path kept() const { return store().native() + ".kept"; }
};

// A private folder that the sandbox sees at `target`.
struct Cover {
  fs::path source;
  fs::path target;
};

// A relative core.hooksPath. It applies to a new worktree of the repository too.
struct RelativeHooks {
  fs::path path;
  fs::path work_tree;
  fs::path repository;  // empty for a global setting
};

using Stamps = std::map<std::string, std::int64_t>;

struct Plan {
  std::string id;
  // A name in each store that the sandbox never sees, so that it cannot pass a repository off as an old one.
  std::string token;
  std::vector<fs::path> roots;    // what the sandbox can write
  std::vector<fs::path> skipped;  // but for these

  std::vector<Repository> repositories;
  std::vector<Cover> submodules;  // those that were not checked out
  std::vector<Cover> hooks;       // folders of hooks outside the git folders
  std::vector<RelativeHooks> relative_hooks;
  Stamps read_only;   // what git trusts, outside the repositories above
  Stamps tool_files;  // what other tools run or obey unasked

  bool is_writable(const fs::path& path) const;
  // Does a walk from above stop here?
  bool is_boundary(const fs::path& folder) const;
  // The one whose git folder holds this path; or null.
  const Repository* repository_holding(const fs::path& path) const;
};

void json_fields(Repository& repository, auto& visit) {
  visit("path", repository.path), visit("name", repository.name), visit("parts", repository.parts);
  visit("trusted", repository.trusted);
}

void json_fields(Cover& cover, auto& visit) {
  visit("source", cover.source), visit("target", cover.target);
}

void json_fields(RelativeHooks& hooks, auto& visit) {
  visit("path", hooks.path), visit("workTree", hooks.work_tree), visit("repository", hooks.repository);
}

void json_fields(Plan& plan, auto& visit) {
  visit("id", plan.id), visit("token", plan.token), visit("roots", plan.roots),
      visit("skipped", plan.skipped);
  visit("repositories", plan.repositories), visit("submodules", plan.submodules), visit("hooks", plan.hooks);
  visit("relativeHooks", plan.relative_hooks), visit("readOnly", plan.read_only);
  visit("toolFiles", plan.tool_files);
}

}  // namespace postern::workspace
