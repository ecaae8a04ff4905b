// A task's repository URL, and the setup policy that fetches it.
#pragma once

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

// Throws Error.
void require_fetch(const Policy& setup, const std::string& source, const RepositoryUrl& url);

}  // namespace postern::harness
