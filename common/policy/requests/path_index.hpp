// Finds the egress rules that a request's path could match, among many for the same host.
#pragma once

#include <string_view>
#include <unordered_map>

#include "common/policy/policy.hpp"
#include "common/policy/rule_index.hpp"

namespace postern {

// Keeps views of the rules that it is given.
class PathIndex {
 public:
  // Places must be added in rising order.
  void add(const EgressRule& rule, Place place);

  // As HostIndex::first(), but passes over rules whose paths all begin otherwise. `path` must have one
  // reading and no escape, since its bytes are compared as they stand.
  template <typename Accept>
  Place first(std::string_view host, std::string_view path, const Accept& accept) const {
    Place best = kNowhere;
    for (std::size_t size = 0; size <= std::min(path.size(), longest_); ++size) {
      if (size != 0 && size != path.size() && path[size - 1] != '/') continue;
      const auto found = by_start_.find(path.substr(0, size));
      if (found != by_start_.end()) best = found->second.first(host, accept, best);
    }
    return best;
  }

 private:
  std::unordered_map<std::string_view, HostIndex> by_start_;
  std::size_t longest_ = 0;
};

}  // namespace postern
