// Merges what a sandbox did to the copy of one git folder into the original, which may have changed too.
#pragma once

#include "run/workspace/private_copy.hpp"
#include "run/workspace/report.hpp"

namespace postern::workspace {

class ArmingCheck;

struct Sides {
  fs::path base;
  fs::path copy;
  fs::path original;
};

// Git's lock on one of its files. It waits briefly for another holder, and then throws Error.
class GitLock {
 public:
  GitLock(fs::path file, const File& next);
  GitLock(const GitLock&) = delete;
  GitLock& operator=(const GitLock&) = delete;
  ~GitLock();

  void commit();

 private:
  fs::path file_;
  fs::path lock_;
};

// Where both sides changed the same thing, the original's stays. These two return what of the sandbox's was
// left out, and throw Error if all of it was.
std::vector<std::string> merge_index(const Sides& sides, const File& file, ArmingCheck& arming);
// It takes only settings that are known to run no command.
std::vector<std::string> merge_settings(const Sides& sides, const std::string& name, Report& report);

struct MergeOptions {
  bool deletes_refs = true;
  bool takes_index = true;
};

// All of one part of a repository. Throws Error if something can be neither merged nor kept.
void merge_part(const Repository& repository, const std::string& part, MergeOptions options, Report& report);
// Saves a file under a name that means nothing to git, and says where and why.
void keep(const Repository& repository, const fs::path& meant_for, std::string_view content,
          std::string_view why, Report& report);

}  // namespace postern::workspace
