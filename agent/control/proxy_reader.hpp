// Reads the settings of the node's CONNECT proxy, from flags or from the settings file.
#pragma once

#include <string_view>

#include "agent/manager/lifecycle/proxy_settings.hpp"

namespace postern {

// Each call throws Error, which never quotes what could be a password. A later call replaces an earlier one,
// but exceptions and authorities add up.
class ProxyReader {
 public:
  explicit ProxyReader(ProxySettings earlier = {});

  // http://HOST:PORT, https://HOST:PORT or "none". It forgets all earlier settings, so that one proxy's login
  // never goes to another.
  void set_url(std::string_view text);
  // env:VAR or file:PATH, which holds USER:PASSWORD.
  void read_login(std::string_view source, const fs::path& folder = {});
  // Names, patterns and ranges, with commas or spaces between them. As in NO_PROXY, .x.test covers x.test
  // too.
  void add_exceptions(std::string_view list);
  void add_authorities(const fs::path& file);
  void set_resolves(bool resolves) { proxy_.resolves = resolves; }
  // Throws Error if there are settings but no URL.
  ProxySettings finish() const;

 private:
  ParentProxy proxy_;
  std::string authorities_;
  std::vector<fs::path> secret_files_;
};

}  // namespace postern
