#include "evidence/advice/path_summary.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/policy/requests/path.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxSpeltOutLength = 300;

// Keeps `depth` segments.
std::string folded(std::string_view pattern, std::size_t depth) {
  std::size_t slash = 0;
  for (; depth > 0 && slash != std::string_view::npos; --depth) slash = pattern.find('/', slash + 1);
  return slash == std::string_view::npos ? std::string(pattern)
                                         : std::string(pattern.substr(0, slash)) + "/**";
}

std::string escaped(std::string_view path) {
  std::string pattern;
  for (const char c : path) {
    if (c <= ' ' || c > '~' || std::string_view("*{}?#").find(c) != std::string_view::npos) {
      pattern += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    } else {
      pattern += c;
    }
  }
  return pattern;
}

std::string pattern_for(std::string_view path) {
  std::string pattern = escaped(path.substr(0, kMaxSpeltOutLength + 1));
  if (pattern.size() <= kMaxSpeltOutLength) return pattern;
  return pattern.substr(0, pattern.rfind('/', kMaxSpeltOutLength)) + "/**";
}

bool fits(const std::string& pattern, const RequestPath& path) {
  return RequestPath(pattern).plain() &&
         PathPattern(pattern, PathPattern::Purpose::allow).match(path) == Match::yes;
}

}  // namespace

// A record's path is cut at the length of the longest pattern.
std::optional<std::string> exact_pattern(std::string_view path) {
  std::string pattern = escaped(path.substr(0, kMaxPathPattern));
  if (pattern.size() >= kMaxPathPattern || !fits(pattern, RequestPath(path))) return std::nullopt;
  return pattern;
}

bool PathSummary::is_exact() const {
  return !any_ && std::ranges::none_of(patterns_, [](const std::string& one) { return one.ends_with('*'); });
}

void PathSummary::add(std::string_view path) {
  if (any_) return;
  const RequestPath request(path);
  std::string pattern = path.starts_with('/') ? folded(pattern_for(path), depth_) : "";
  if (request.has_one_reading() && patterns_.contains(pattern)) return;
  if (!pattern.empty() && !request.has_one_reading()) {
    for (auto depth = static_cast<std::size_t>(std::ranges::count(pattern, '/'));
         depth > 0 && !fits(pattern, request);)
      pattern = folded(pattern, --depth);
    any_ = !fits(pattern, request);
  }
  if (any_ || pattern.empty()) {
    any_ = true;
    return patterns_.clear();
  }
  patterns_.insert(std::move(pattern));
  while (patterns_.size() > kMaxPatterns) {
    --depth_;
    std::set<std::string> fewer;
    for (const std::string& one : patterns_) fewer.insert(folded(one, depth_));
    patterns_ = std::move(fewer);
  }
}

}  // namespace postern
