// The paths of a repository that a task's patterns name.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace re2 {
class RE2;
}

namespace postern::harness {

// A pattern starts at the top. `*` and `?` stay within a segment, `**` is any number of segments, and a
// final slash is all that a folder holds.
class PathSet {
 public:
  // Throws Error on a pattern that could name nothing.
  explicit PathSet(const std::vector<std::string>& patterns);

  bool contains(std::string_view path) const;

 private:
  std::vector<std::shared_ptr<const re2::RE2>> patterns_;
};

}  // namespace postern::harness
