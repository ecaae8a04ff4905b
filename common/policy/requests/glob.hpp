// Matches names, such as refs and tools, against patterns. Unlike paths, they have no escapes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace postern {

// `*` stays between two slashes, and `**` crosses them. A pattern longer than kMaxPathPattern matches
// nothing. It takes time in proportion to the two lengths multiplied, and does not allocate.
bool glob_matches(std::string_view pattern, std::string_view text);
bool any_glob_matches(const std::vector<std::string>& patterns, std::string_view text);

}  // namespace postern
