#include "common/policy/requests/glob.hpp"

#include <algorithm>
#include <array>

#include "common/policy/requests/path.hpp"

namespace postern {

bool glob_matches(std::string_view pattern, std::string_view text) {
  const std::size_t literal = pattern.find('*');
  if (literal == std::string_view::npos) return pattern == text;
  if (pattern.size() > kMaxPathPattern || !text.starts_with(pattern.substr(0, literal))) return false;
  pattern.remove_prefix(literal);
  text.remove_prefix(literal);
  if (pattern == "**") return true;

  // Whether the text so far can have led to each place in the pattern. A place stands before a symbol.
  std::array<bool, kMaxPathPattern + 1> reached;
  for (std::size_t at = 0; at <= pattern.size(); ++at)
    reached[at] = at == 0 || (reached[at - 1] && pattern[at - 1] == '*');
  for (const char c : text) {
    bool entered = false;
    for (std::size_t at = 0; at < pattern.size(); ++at) {
      const bool was_reached = reached[at];
      if (pattern[at] == '*') {
        entered = reached[at] =
            entered || (was_reached && (c != '/' || pattern.substr(at).starts_with("**")));
      } else {
        reached[at] = entered;
        entered = was_reached && pattern[at] == c;
      }
    }
    reached[pattern.size()] = entered;
  }
  return reached[pattern.size()];
}

bool any_glob_matches(const std::vector<std::string>& patterns, std::string_view text) {
  return std::ranges::any_of(patterns,
                             [&](const std::string& pattern) { return glob_matches(pattern, text); });
}

}  // namespace postern
