#include "userspace-proxy/http/message.hpp"

#include <algorithm>
#include <array>

namespace postern::proxy {
namespace {

char lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

}  // namespace

bool same_letters(std::string_view one, std::string_view other) {
  return std::equal(one.begin(), one.end(), other.begin(),
                    [](char a, char b) { return a == b || lower(a) == lower(b); });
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

std::string_view trim_blanks(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view next_element(std::string_view& list, char separator) {
  const std::string_view element = list.substr(0, list.find(separator));
  list.remove_prefix(std::min(list.size(), element.size() + 1));
  return trim_blanks(element);
}

std::string_view host_of_url(std::string_view url) {
  const std::size_t slash = url.find_first_of("/?#");
  if (slash == std::string_view::npos || url.substr(slash, 2) != "//" || (slash > 0 && url[slash - 1] != ':'))
    return {};
  url.remove_prefix(slash + 2);
  url = url.substr(0, url.find_first_of("/?#"));
  url.remove_prefix(url.rfind('@') + 1);
  return url.substr(0, url.find(':'));
}

bool usually_has_body(std::string_view method) {
  return method == "POST" || method == "PUT" || method == "PATCH";
}

bool is_idempotent(std::string_view method) {
  return method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "PUT" || method == "DELETE";
}

bool is_grpc(const Head& request) {
  return request.by_http2 && std::ranges::any_of(request.fields, [](const Field& field) {
           return field.name == "content-type" && field.value.starts_with("application/grpc") &&
                  !field.value.starts_with("application/grpc-web");
         });
}

bool belongs_to_connection(std::string_view name) {
  static constexpr std::array<std::string_view, 11> kNames{"connection",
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

std::uint64_t upload_size(const Fields& fields) {
  constexpr std::size_t kFieldFraming = std::string_view(": \r\n").size();
  std::uint64_t size = 0;
  for (const auto& [name, value] : fields) size += name.size() + value.size() + kFieldFraming;
  return size;
}

std::uint64_t upload_size(const Head& request) {
  constexpr std::size_t kHeadFraming = std::string_view("  HTTP/1.1\r\nHost: \r\n\r\n").size();
  return request.method.size() + request.path.size() + request.query.size() +
         request.host.value_or(request.authority).size() + kHeadFraming + upload_size(request.fields);
}

}  // namespace postern::proxy
