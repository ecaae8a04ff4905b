#include "common/url/url.hpp"

#include <fmt/format.h>

#include <boost/url/authority_view.hpp>
#include <cctype>
#include <charconv>

#include "common/words.hpp"

namespace postern {
namespace {

// Removes and returns the text before the first of `ends`.
std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view part = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(part.size());
  return part;
}

std::int64_t default_port(std::string_view scheme) {
  if (scheme == "https" || scheme == "wss") return 443;
  return scheme == "http" || scheme == "ws" ? 80 : 0;
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text, std::string_view default_scheme) {
  Url url{.scheme = std::string(default_scheme)};
  if (std::string_view rest = text; !take_until(rest, ":/?#").empty() && rest.starts_with("://")) {
    url.scheme = to_lower(take_until(text, ":"));
    text.remove_prefix(3);
  }
  const std::string_view written = take_until(text, "/?#");
  // Boost 1.81 refuses a name that begins like an address, such as 10.0.0.1.nip.io, unless a letter leads.
  const bool bracketed = written.starts_with('[');
  const std::string padded = fmt::format("{}{}", bracketed ? "" : "x", written);
  const auto authority = boost::urls::parse_authority(padded);
  if (url.scheme.empty() || !authority || authority->has_userinfo() ||
      authority->host_type() == boost::urls::host_type::ipvfuture)
    return std::nullopt;
  url.host = std::string_view(authority->encoded_host_address()).substr(bracketed ? 0 : 1);
  if (url.host.empty()) return std::nullopt;
  // Boost 1.81's port_number() wraps around: it reads 80000 as 14464.
  const std::int64_t port =
      authority->has_port() ? parse_decimal(authority->port()).value_or(0) : default_port(url.scheme);
  url.port = static_cast<std::uint16_t>(port <= 65535 ? port : 0);
  url.path = take_until(text, "?#");
  url.query = take_until(text, "#");
  url.fragment = text;
  return url;
}

std::string Url::authority() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    encoded += std::isalnum(byte) != 0 ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    unsigned char byte = 0;
    const bool escape = text[at] == '%' && digits.size() == 2 &&
                        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
    decoded += escape ? static_cast<char>(byte) : text[at];
    if (escape) at += 2;
  }
  return decoded;
}

}  // namespace postern
