// Finds the commits and staged files that would arm a repository once they are checked out.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "run/workspace/git_program.hpp"
#include "run/workspace/merge.hpp"

namespace postern::workspace {

// A file arms a repository if git takes hooks or settings from its path, or if it makes its folder a
// repository. The version that was staged at the start does not.
class ArmingCheck {
 public:
  ArmingCheck(const Repository& repository, const Sides& sides) : repository_(repository), sides_(sides) {}

  // `refs` has each one's content. Returns those that must not come back, each with the cause. Their objects
  // must be in the original already.
  std::map<std::string, std::string> judge_refs(const std::map<std::string, std::string>& refs);
  // Throws Error if it stages such a file, unless that is as in the original's HEAD.
  void judge_index(const IndexEntries& entries);

 private:
  bool would_arm(const std::string& path, std::string_view object);
  // Empty if the commits that these bring are harmless. One object is named on each line.
  std::string objection_to(const std::string& tips);

  const Repository& repository_;
  const Sides& sides_;
  std::optional<IndexEntries> at_start_;
};

}  // namespace postern::workspace
