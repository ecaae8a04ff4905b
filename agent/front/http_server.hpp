// The agent's one HTTP server: one request, and one reply, on each connection.
#pragma once

#include <sys/socket.h>

#include <string>

#include "common/async/coroutine.hpp"

namespace postern {

struct HttpRequest {
  std::string method;
  std::string target;
  std::string body;
  ucred peer{};  // on a Unix socket
};

struct HttpReply {
  unsigned status = 200;
  std::string body;
};

struct HttpService {
  std::function<Async<HttpReply>(HttpRequest)> answer;
  // Words the server's own refusals, and what `answer` throws.
  std::function<HttpReply(unsigned status, std::string_view message)> refuse;
  std::string content_type;
  std::size_t max_body_bytes = 0;
  std::size_t max_connections = SIZE_MAX;  // past it, the oldest is dropped
  std::chrono::milliseconds pause{};       // after each connection: it bounds what a flood can cost
  bool is_for_root = false;
};

// Never ends.
Async<> serve_http(EventLoop& loop, Descriptor listener, HttpService service);

}  // namespace postern
