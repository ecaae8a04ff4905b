// Splits a complete HTTP/1 head into its parts; Beast stays behind this header.
#pragma once

#include <string_view>

#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

struct Http1Syntax {
  std::string_view problem;  // empty if the head is well formed
  bool is_http11 = false;
};

// `text` ends with the empty line and has no folded one. Both add every field to `head`, as views of `text`;
// the whole of a request's target goes into its path.
Http1Syntax split_request(std::string_view text, Head& head);
Http1Syntax split_reply(std::string_view text, Head& head);

// HTTP/2 has no reason phrases.
std::string_view usual_phrase(std::uint16_t status);

}  // namespace postern::proxy
