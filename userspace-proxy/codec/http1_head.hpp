// Reads what an HTTP/1 head says about framing, target and connection, and refuses what is ambiguous.
#pragma once

#include <string_view>

#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

struct Http1Traits {
  std::string_view problem;  // empty if the head can be used
  bool is_http11 = false;
  bool keep_alive = false;
  bool chunked = false;
  std::uint32_t idle_seconds = 0;  // for which an origin says that it keeps the connection
};

// `text` ends with the empty line and has no folded one; `head` must be fresh, and gets views of `text`.
Http1Traits read_request_head(std::string_view text, Head& head);
Http1Traits read_reply_head(std::string_view text, bool to_head_request, Head& head, bool may_switch = false);

}  // namespace postern::proxy
