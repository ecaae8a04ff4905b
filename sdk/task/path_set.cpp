#include "sdk/task/path_set.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "common/host/files.hpp"
#include "common/words.hpp"

namespace postern::harness {
namespace {

// It matches a path with a slash put first.
std::string as_expression(const std::string& pattern) {
  const auto refusal = [&](std::string_view cause) {
    return Error("the pattern {} {}", quote(pattern), cause);
  };
  if (pattern.size() > 1024) throw refusal("is over 1,024 bytes");
  if (pattern.starts_with('!')) throw refusal("begins with !, but a pattern cannot be negated");
  if (pattern.find_first_of("{}\\") != std::string::npos)
    throw refusal(
        "has a brace or a backslash: write / between folders, and each choice as a pattern of its own");
  std::vector<std::string_view> segments = split(pattern, "/");
  std::erase(segments, ".");
  if (segments.empty()) throw refusal("names no path; ** is every path");
  if (pattern.ends_with('/')) segments.emplace_back("**");
  std::string expression;
  for (const std::string_view& segment : segments) {
    if (segment == "..") throw refusal("leads out of the repository");
    if (segment == "**") {
      expression += &segment == &segments.back() ? "/.+" : "(?:/.+)?";
      continue;
    }
    if (segment.find("**") != std::string_view::npos) throw refusal("has ** within a name: write **/*.txt");
    expression += '/';
    for (const char c : segment) {
      expression += c == '*'   ? "[^/]*"
                    : c == '?' ? "[^/]"
                               : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return expression;
}

}  // namespace

PathSet::PathSet(const std::vector<std::string>& patterns) {
  RE2::Options options(RE2::Latin1);
  options.set_dot_nl(true);
  for (const std::string& pattern : patterns)
    patterns_.push_back(std::make_shared<const RE2>(as_expression(pattern), options));
}

bool PathSet::contains(std::string_view path) const {
  const std::string rooted = fmt::format("/{}", path);
  return std::ranges::any_of(patterns_,
                             [&](const auto& pattern) { return RE2::FullMatch(rooted, *pattern); });
}

}  // namespace postern::harness
