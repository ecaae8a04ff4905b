#include "userspace-proxy/http/message.hpp"

#include <algorithm>
#include <array>

namespace postern::proxy {
namespace {

char lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

}  // namespace

bool equal_ignoring_case(std::string_view one, std::string_view other) {
  return std::ranges::equal(one, other, {}, lower, lower);
}

bool is_token(std::string_view text) {
  constexpr std::string_view kMarks = "!#$%&'*+-.^_`|~";
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (lower(c) >= 'a' && lower(c) <= 'z') || (c >= '0' && c <= '9') ||
           kMarks.find(c) != std::string_view::npos;
  });
}

bool is_field_value(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c == '\t' || (c >= ' ' && c != 0x7f); });
}

bool belongs_to_connection(std::string_view name) {
  constexpr std::array<std::string_view, 11> kNames{"connection",
                                                    "content-length",
                                                    "host",
                                                    "http2-settings",
                                                    "keep-alive",
                                                    "proxy-authenticate",
                                                    "te",
                                                    "transfer-encoding",
                                                    "upgrade",
                                                    "proxy-authorization",
                                                    "proxy-connection"};
  return std::ranges::any_of(kNames,
                             [&](std::string_view listed) { return equal_ignoring_case(name, listed); });
}

}  // namespace postern::proxy
