// What a task's policies may do to repositories: the setup fetches one, and nothing pushes.
#pragma once

#include <optional>

#include "common/policy/policy.hpp"
#include "postern/driver.hpp"

namespace postern::harness {

struct RepositoryUrl {
  bool secure = true;
  std::string host;
  std::uint16_t port = 443;
  std::string path;  // with no slash at either end, and no ".git"

  // Throws Error, which never quotes a login.
  static RepositoryUrl parse(std::string_view text);
};

// Fetches that repository, with no credential, and nothing else.
PolicyText anonymous_setup(const RepositoryUrl& url);

// Both throw Error.
void require_fetch(const Policy& setup, const std::string& source, const RepositoryUrl& url);
void refuse_push(const Policy& policy, const std::string& source, const std::optional<RepositoryUrl>& url);

}  // namespace postern::harness
