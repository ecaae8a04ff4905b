// Matches the names on a path, one after another, against the built-in patterns and the user's.
#pragma once

#include <compare>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "postern/neutralize.hpp"

namespace postern::neutral {

class Patterns {
 public:
  // What the folders so far have matched.
  struct Progress {
    struct Position {
      std::size_t pattern;
      std::size_t part;
      auto operator<=>(const Position&) const = default;
    };

    std::vector<Position> positions;
    bool in_dot_git = false;  // where the user's patterns do not apply
    bool in_manual = false;   // below `docs` or the like
  };

  struct Step {
    std::optional<std::string_view> tool;        // a pattern ends at this name
    std::optional<std::string_view> tool_below;  // a pattern goes on below it
    // If it is not empty, `tool` asks for the name in this spelling, and gets it only where case is ignored.
    std::string_view other_spelling;
    Progress progress;
  };

  // Throws Error on a bad pattern.
  explicit Patterns(const NeutralizeOptions& options);

  Progress at_top() const;
  Step step(const Progress& progress, std::string_view name, std::u32string_view folded_name,
            bool may_be_folder) const;
  bool covers(std::string_view path) const;

 private:
  struct Pattern {
    std::string_view tool;
    std::vector<std::u32string> parts;
    bool at_top_only = false;
    bool folder_only = false;
    std::string_view page;  // the tool's own spelling, if an ordinary page could have the name
  };

  void add(std::string_view tool, std::string_view text);

  std::vector<Pattern> patterns_;
  bool any_case_;
};

}  // namespace postern::neutral
