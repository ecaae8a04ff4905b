#include "userspace-proxy/http/refusal.hpp"

#include "common/error.hpp"

namespace postern::proxy {
namespace {

Head head_for(Reason reason) {
  switch (reason) {
    case Reason::bad_request:
    case Reason::handshake_timeout:
      return {.status = 400, .phrase = "Bad Request"};
    case Reason::header_limit:
      return {.status = 431, .phrase = "Request Header Fields Too Large"};
    case Reason::credential_unavailable:
    case Reason::connection_limit:
    case Reason::stream_limit:
    case Reason::memory_limit:
      return {.status = 503, .phrase = "Service Unavailable"};
    case Reason::unscannable_reply:
      return {.status = 502, .phrase = "Bad Gateway"};
    default:
      if (verdict_of(reason) == Verdict::allow) return {.status = 502, .phrase = "Bad Gateway"};
      return {.status = 403, .phrase = "Forbidden"};
  }
}

std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result + '"';
}

}  // namespace

std::uint16_t send_refusal(Stream& client, const Fault& fault, bool with_body) {
  const std::string body =
      fmt::format("{{\"reason\":{},\"hint\":{},\"detail\":{}}}\n", json_string(reason_name(fault.reason)),
                  json_string(reason_hint(fault.reason)), json_string(fault.detail));
  Head head = head_for(fault.reason);
  head.fields = {{"Server", "postern"},
                 {"Content-Type", "application/json"},
                 {"X-Content-Type-Options", "nosniff"},
                 {"Cache-Control", "no-store"}};
  head.has_body = with_body;
  head.length = body.size();
  client.on_head(head);
  if (with_body) client.on_body(body);
  Fields no_trailers;
  client.on_end(no_trailers);
  return head.status;
}

}  // namespace postern::proxy
