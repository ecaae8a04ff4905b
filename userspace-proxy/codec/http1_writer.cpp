#include "userspace-proxy/codec/http1_writer.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace postern::proxy {
namespace {

bool announces_trailers(const Head& head) {
  return std::ranges::any_of(head.fields,
                             [](const Field& field) { return equal_ignoring_case(field.name, "trailer"); });
}

}  // namespace

void Http1Writer::write_number(std::uint64_t number, int base) {
  std::array<char, 20> digits{};
  output_({digits.data(), std::to_chars(digits.begin(), digits.end(), number, base).ptr});
}

void Http1Writer::write_fields(const Fields& fields) {
  for (const auto& [name, value] : fields) {
    for (const std::string_view part : {name, {": "}, value, {"\r\n"}}) output_(part);
  }
}

// HTTP/2 may cut a Cookie into crumbs (RFC 9113, 8.2.3).
void Http1Writer::write_with_one_cookie(const Fields& fields) {
  for (const auto& [name, value] : fields) {
    if (name == "cookie") continue;
    for (const std::string_view part : {name, {": "}, value, {"\r\n"}}) output_(part);
  }
  bool begun = false;
  for (const auto& [name, value] : fields) {
    if (name != "cookie") continue;
    output_(std::exchange(begun, true) ? "; " : "cookie: ");
    output_(value);
  }
  if (begun) output_("\r\n");
}

void Http1Writer::write_upgrade(std::string_view protocol) {
  for (const std::string_view part : {{"Upgrade: "}, protocol, {"\r\nConnection: Upgrade\r\n\r\n"}})
    output_(part);
}

void Http1Writer::write_framing(const Head& head, bool may_chunk) {
  framing_ = Framing::counted;
  // HTTP/2 can have both a length and trailers, which only chunks can carry.
  if (head.length && !(may_chunk && head.has_body && announces_trailers(head))) {
    output_("Content-Length: ");
    write_number(*head.length, 10);
    output_("\r\n");
  } else if (head.has_body) {
    framing_ = may_chunk ? Framing::chunked : Framing::until_close;
    if (may_chunk) output_("Transfer-Encoding: chunked\r\n");
  }
}

void Http1Writer::write_request(const Head& request, bool keep_alive) {
  for (const std::string_view part : {request.method,
                                      {" "},
                                      request.path,
                                      request.query,
                                      {" HTTP/1.1\r\nHost: "},
                                      request.authority,
                                      {"\r\n"}}) {
    output_(part);
  }
  request.by_http2 ? write_with_one_cookie(request.fields) : write_fields(request.fields);
  write_framing(request, true);
  if (!request.upgrade.empty()) {
    write_upgrade(request.upgrade);
  } else if (request.accepts_trailers) {
    output_(keep_alive ? "TE: trailers\r\nConnection: TE\r\n\r\n"
                       : "TE: trailers\r\nConnection: TE, close\r\n\r\n");
  } else {
    output_(keep_alive ? "\r\n" : "Connection: close\r\n\r\n");
  }
}

bool Http1Writer::write_reply(const Head& reply, bool to_http11, bool keep_alive) {
  if (reply.is_interim() && !to_http11) return keep_alive;
  output_("HTTP/1.1 ");
  write_number(reply.status, 10);
  for (const std::string_view part : {{" "}, reply.phrase, {"\r\n"}}) output_(part);
  write_fields(reply.fields);
  if (reply.switches_protocols()) {
    framing_ = Framing::until_close;
    write_upgrade(reply.upgrade);
    return false;
  }
  if (!reply.is_interim()) {
    write_framing(reply, to_http11);
    keep_alive = keep_alive && !ends_with_connection();
    if (!keep_alive) output_("Connection: close\r\n");
    if (keep_alive && !to_http11) output_("Connection: keep-alive\r\n");
  }
  output_("\r\n");
  return keep_alive;
}

void Http1Writer::write_body(std::string_view bytes) {
  if (bytes.empty()) return;
  if (framing_ != Framing::chunked) return output_(bytes);
  write_number(bytes.size(), 16);
  for (const std::string_view part : {{"\r\n"}, bytes, {"\r\n"}}) output_(part);
}

void Http1Writer::write_end(const Fields& trailers) {
  if (framing_ != Framing::chunked) return;
  output_("0\r\n");
  write_fields(trailers);
  output_("\r\n");
}

}  // namespace postern::proxy
