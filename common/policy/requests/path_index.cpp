#include "common/policy/requests/path_index.hpp"

#include <algorithm>
#include <vector>

namespace postern {
namespace {

// A rule is entered once for each host and start. Past this many, it is entered for any path instead.
constexpr std::size_t kMaxEntries = 64;

// All of a pattern that is literal, or else its whole segments before the first star or escape.
std::string_view literal_start(std::string_view pattern) {
  const std::size_t special = pattern.find_first_of("*%");
  return special == std::string_view::npos ? pattern : pattern.substr(0, pattern.rfind('/', special) + 1);
}

std::vector<std::string_view> starts_of(const EgressRule& rule) {
  std::vector<std::string_view> starts;
  for (const RequestCondition& condition : rule.http) {
    if (condition.paths.empty()) return {""};
    for (const std::string& path : condition.paths) starts.push_back(literal_start(path));
  }
  if (starts.empty() || !rule.git.empty() || rule.graphql || rule.mcp ||
      starts.size() * rule.hosts.size() > kMaxEntries)
    return {""};
  return starts;
}

}  // namespace

void PathIndex::add(const EgressRule& rule, Place place) {
  for (const std::string_view start : starts_of(rule)) {
    longest_ = std::max(longest_, start.size());
    for (const std::string& host : rule.hosts) by_start_[start].add(host, place);
  }
}

}  // namespace postern
