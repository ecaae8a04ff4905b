// Reads what an operator says of the node's CONNECT proxy, in flags or in the settings file.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/host/files.hpp"
#include "common/worker/parent_proxy.hpp"

namespace postern {

// Each call throws Error, which never quotes what could be a password. A later call replaces an earlier one,
// but exceptions and authorities add up.
class ProxySettings {
 public:
  // http://HOST:PORT or https://HOST:PORT; "none" forgets everything.
  void set_url(std::string_view url);
  // env:VAR or file:PATH, which holds USER:PASSWORD.
  void read_login(std::string_view source, const fs::path& folder = {});
  // Names, patterns and ranges, with commas or spaces between them. As in NO_PROXY, .x.test covers x.test
  // too.
  void add_exceptions(std::string_view list);
  void add_authorities(const fs::path& file);
  void set_resolves(bool resolves) { proxy_.resolves = resolves; }
  // Once all has been said.
  void require_url() const;

  std::optional<ParentProxy> proxy() const {
    return proxy_.host.empty() ? std::nullopt : std::optional(proxy_);
  }
  const std::string& authorities() const { return authorities_; }
  const std::vector<fs::path>& secret_files() const { return secret_files_; }

 private:
  ParentProxy proxy_;
  std::string authorities_;
  std::vector<fs::path> secret_files_;
};

}  // namespace postern
