// Splits the URLs that users write, and percent-encodes the parts of those that postern builds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace postern {

// SCHEME://HOST[:PORT][/PATH][?QUERY][#FRAGMENT]
struct Url {
  std::string scheme;  // in lower case
  std::string host;    // as written, but an IPv6 address has no brackets
  // 80 or 443 if an http, ws, https or wss URL names none. 0 if another URL names none, or if the port is not
  // from 1 to 65535.
  std::uint16_t port = 0;
  // These are as written and unchecked, because clients send more than RFC 3986 allows, such as ?a[]=1. Each
  // is empty, or begins with its "/", "?" or "#".
  std::string path, query, fragment;

  // Returns nothing if the URL has a login, no host or a malformed authority. Text with no "SCHEME://" takes
  // `default_scheme`, and is refused if that is empty.
  static std::optional<Url> parse(std::string_view text, std::string_view default_scheme = {});
  // HOST:PORT, with brackets around an IPv6 address.
  std::string authority() const;
};

// Escapes every byte but letters and digits, for one path segment or one query value.
std::string percent_encode(std::string_view text);
// Leaves a "%" that begins no escape as it is.
std::string percent_decode(std::string_view text);

}  // namespace postern
