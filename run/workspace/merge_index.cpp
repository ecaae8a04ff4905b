// Merges an index by its entries: `git status` rewrites the file, and changes none of them.
#include <algorithm>

#include "common/error.hpp"
#include "run/workspace/arming.hpp"
#include "run/workspace/merge.hpp"

namespace postern::workspace {
namespace {

std::vector<std::string> stages_in(const IndexEntries& entries, const std::string& path) {
  const auto found = entries.find(path);
  return found == entries.end() ? std::vector<std::string>() : found->second;
}

// As `git update-index --index-info -z` reads it. Mode 0 removes every stage of a path.
std::string change_to(const std::string& path, const std::vector<std::string>& before,
                      const std::vector<std::string>& after) {
  std::string lines;
  if (!before.empty()) lines = '0' + before[0].substr(before[0].find(' ')) + '\t' + path + '\0';
  for (const std::string& stage : after) lines += stage + '\t' + path + '\0';
  return lines;
}

}  // namespace

std::vector<std::string> merge_index(const Sides& sides, const File& file, ArmingCheck& arming) {
  const fs::path index = sides.original / "index";
  const IndexEntries inside = list_index(sides.original, sides.copy / "index");
  require_valid_paths(inside);
  arming.judge_index(inside);
  IndexEntries base;
  IndexEntries outside;
  {
    GitLock lock(index, file);
    if (read_start(index, kMaxFileBytes) != read_start(sides.base / "index", kMaxFileBytes)) {
      base = list_index(sides.original, sides.base / "index");
      outside = list_index(sides.original, index);
    }
    // The whole file also brings its flags, such as those of a sparse checkout.
    if (outside == base) {
      lock.commit();
      return {};
    }
  }
  IndexEntries paths = inside;
  paths.insert(base.begin(), base.end());
  std::string changes;
  std::vector<std::string> conflicts;
  for (const auto& [path, unused] : paths) {
    const auto before = stages_in(base, path);
    const auto wanted = stages_in(inside, path);
    const auto present = stages_in(outside, path);
    if (wanted == before || wanted == present) continue;
    if (present == before) {
      changes += change_to(path, before, wanted);
    } else {
      conflicts.push_back(path);
    }
  }
  if (!changes.empty()) run_git(sides.original, {"update-index", "-z", "--index-info"}, changes);
  return conflicts;
}

}  // namespace postern::workspace
