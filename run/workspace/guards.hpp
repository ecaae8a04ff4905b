// Keeps a sandbox from the paths, outside the git folders, through which git would come to run something.
#pragma once

#include <optional>

#include "run/workspace/git_setup.hpp"
#include "run/workspace/plan.hpp"

namespace postern::workspace {

// What the sandbox's view must add.
struct Mounts {
  std::vector<Cover> writable;
  std::vector<Cover> read_only;
  // Hidden work trees above the workspace, to be shown read-only; each with the relative paths that stay
  // hidden.
  std::map<std::string, std::vector<std::string>> shown;
  std::vector<fs::path> pinned;  // cannot be renamed or removed
};

void json_fields(Mounts& mounts, auto& visit) {
  visit("writable", mounts.writable), visit("readOnly", mounts.read_only), visit("shown", mounts.shown);
  visit("pinned", mounts.pinned);
}

// The plan must have its repositories already. A mount needs something to lie on, so a missing path is made,
// empty. It stays afterwards, since removing it would drop the mounts of other runs.
class Guards {
 public:
  Guards(Plan& plan, Mounts& mounts) : plan_(plan), mounts_(mounts) {}

  // The path will lead to the same thing throughout, and that is read-only unless it is a git folder.
  void guard(const fs::path& path, std::optional<fs::file_type> if_missing);
  // `work_tree` and `repository` may be missing, for global settings.
  void guard_trusted(const Trusted& trusted, const fs::path& work_tree, const Repository* repository);
  // `git status` outside enters whatever repository turns up at the path of a submodule.
  void guard_submodules(const fs::path& work_tree, const fs::path& git_folder);

  // After the others: the second names, in the writable paths, of the hooks and settings that they met.
  void guard_hard_links();

 private:
  bool is_exposed(const fs::path& path) const;
  fs::path pin_way_to(const fs::path& path, std::optional<fs::file_type> if_missing, int links_left = 40);
  void guard_hooks(const fs::path& path, const Repository* repository);
  fs::path cover(const fs::path& target, const Repository& repository, std::vector<Cover>& covers);

  Plan& plan_;
  Mounts& mounts_;
  std::set<fs::path> covered_;
  std::set<fs::path> hard_linked_;
};

}  // namespace postern::workspace
