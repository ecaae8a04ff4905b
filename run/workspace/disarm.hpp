// Takes from the repositories that a sandbox made whatever would have git run a command.
#pragma once

#include <set>

#include "run/workspace/plain_files.hpp"
#include "run/workspace/plan.hpp"
#include "run/workspace/report.hpp"

namespace postern::workspace {

// Files are renamed to NAME.disarmed-XXXX, so that nothing is lost. A path is where a thing will be at the
// end: `arrivals` are private folders, which are disarmed before they move to their targets.
class Disarmer {
 public:
  Disarmer(const Plan& plan, const std::vector<Cover>& arrivals, Report& report)
      : plan_(plan), arrivals_(arrivals), report_(report) {}

  // For each folder of a walk, as it lies now. Prunes the git folders that existed at the start.
  void visit(const fs::path& folder, std::vector<Entry>& entries);
  // After the walks: what leads from one place to another.
  void check_pointers();
  // After the arrivals have moved, since git must read them.
  void check_indexes();

 private:
  fs::path final_place(const fs::path& path) const;
  fs::path present_place(const fs::path& path) const;
  bool is_old(const fs::path& git_folder) const;
  fs::path resolve(const fs::path& from, const fs::path& named) const;
  bool is_safe_target(const fs::path& git_folder) const;
  void disarm_entry(const fs::path& git_folder, const fs::path& folder, Entry& entry);
  void check_work_tree(const fs::path& work_tree);
  void check_settings(const fs::path& git_folder, const std::string& name);
  void fix_alternates(const fs::path& git_folder);
  std::string set_aside(const fs::path& path, std::string_view why);
  void rewrite(const fs::path& path, const File& file, const std::string& content, std::string_view why);
  void attempt(const fs::path& path, const std::function<void()>& step);

  const Plan& plan_;
  const std::vector<Cover>& arrivals_;
  Report& report_;
  std::set<fs::path> git_folders_;  // the new ones
  std::set<fs::path> work_trees_;   // those whose `.git` is new
};

}  // namespace postern::workspace
