// A few path patterns that match all of the paths that they were made from.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace postern {

// The pattern that matches a record's path and no other; nothing if there is none, or the path may be cut.
std::optional<std::string> exact_pattern(std::string_view path);

// Paths stay exact while they are few. After that, the deepest give way to their folders.
class PathSummary {
 public:
  static constexpr std::size_t kMaxPatterns = 16;

  void add(std::string_view path);
  // Empty if only a rule with no paths at all would do.
  const std::set<std::string>& patterns() const { return patterns_; }
  bool is_exact() const;

 private:
  std::set<std::string> patterns_;
  std::size_t depth_ = 32;  // the most segments that a pattern spells out
  bool any_ = false;
};

}  // namespace postern
