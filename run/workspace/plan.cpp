#include "run/workspace/plan.hpp"

#include <algorithm>

namespace postern::workspace {

bool Plan::is_writable(const fs::path& path) const {
  const auto depth_in = [&](const std::vector<fs::path>& folders) {
    std::size_t deepest = 0;
    for (const fs::path& folder : folders) {
      if (is_within(path, folder)) deepest = std::max(deepest, folder.native().size());
    }
    return deepest;
  };
  return depth_in(roots) > depth_in(skipped);
}

bool Plan::is_boundary(const fs::path& folder) const {
  const auto is_it = [&](const fs::path& each) { return each.native() == folder.native(); };
  return std::ranges::any_of(roots, is_it) || std::ranges::any_of(skipped, is_it);
}

const Repository* Plan::repository_holding(const fs::path& path) const {
  const auto found = std::ranges::find_if(repositories, [&](const Repository& each) {
    // A bare repository may have work trees inside it.
    const auto lies_between = [&](const fs::path& root) {
      return root != each.path && is_within(root, each.path) && is_within(path, root);
    };
    return is_within(path, each.path) && std::ranges::none_of(roots, lies_between);
  });
  return found == repositories.end() ? nullptr : &*found;
}

}  // namespace postern::workspace
