// A copy of a short reply, kept from the client until it is known whether the request will be sent again.
#pragma once

#include <deque>
#include <string>

#include "userspace-proxy/http/message.hpp"

namespace postern::proxy::llm {

class HeldReply {
 public:
  static constexpr std::size_t kMaxBytes = 65536;

  explicit HeldReply(const Head& reply)
      : head{.by_http2 = reply.by_http2,
             .status = reply.status,
             .has_body = reply.has_body,
             .length = reply.length} {
    head.phrase = texts_.emplace_back(reply.phrase);
    for (const auto& [name, value] : reply.fields)
      head.fields.push_back({texts_.emplace_back(name), texts_.emplace_back(value)});
  }
  HeldReply(const HeldReply&) = delete;
  HeldReply& operator=(const HeldReply&) = delete;

  Head head;
  std::string body;

 private:
  std::deque<std::string> texts_;  // which the head's views point into
};

}  // namespace postern::proxy::llm
