// Takes from a checkout what would instruct an agent tool, or make git run a command.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace postern {

struct NeutralizeOptions {
  bool dry_run = false;
  std::vector<std::string> also;  // patterns beside the built-in ones
  bool any_case = false;  // as on a file system that ignores case, for a tree that will be copied to one
};

// Paths are relative to the tree, and sorted. They are hostile bytes: escape them before they are shown.
struct NeutralizeReport {
  struct Removal {
    std::string path;  // a folder stands for all that was in it
    std::string tool;  // empty for a pattern of `also`
  };
  // A file that was removed or rewritten for what it held: one of git's own, a `.env`, or an editor's
  // settings.
  struct Disarming {
    std::string path;
    std::string what;
  };
  struct Failure {
    std::string path;
    std::string reason;
  };

  std::vector<Removal> removed;
  std::vector<Disarming> disarmed;
  std::vector<Failure> failures;  // unless this is empty, the tree is not safe to use
};

struct NeutralizePattern {
  std::string_view tool;
  std::string_view pattern;
};

// Does all that it can, and reports the rest as failures. Throws std::runtime_error, with nothing changed, on
// a bad pattern, or if `tree` cannot be opened, or is or holds a home directory.
[[nodiscard]] NeutralizeReport neutralize(const std::filesystem::path& tree,
                                          const NeutralizeOptions& options = {});

// Would a file at this relative path be removed, alone or with a folder above it? It goes by names only:
// links such as `.github`, and files that are disarmed, show only in a report. Throws std::runtime_error on a
// bad pattern.
bool is_neutralized_path(std::string_view path, const NeutralizeOptions& options = {});

std::span<const NeutralizePattern> built_in_neutralize_patterns();

}  // namespace postern
