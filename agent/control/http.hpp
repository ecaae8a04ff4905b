// The little HTTP that the control socket speaks: one request, and one reply, on each connection.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace postern {

// A policy at its limit, with every byte escaped, and its secrets.
constexpr std::size_t kMaxBodyBytes = 32U << 20U;

struct ControlRequest {
  std::string method;
  std::string target;
  std::string body;
};

struct ControlReply {
  unsigned status = 200;
  std::string body;
  // If set, the request has been carried out, and this gives the reply. It throws StillSurveying until it
  // can.
  std::function<ControlReply()> later;
};

class RequestReader {
 public:
  RequestReader();
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;
  ~RequestReader();

  // Gives the request once it is whole. Throws Error if it is malformed or too large.
  std::optional<ControlRequest> feed(std::string_view bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string format_request(const ControlRequest& request);
std::string format_reply(const ControlReply& reply);
// Throws Error unless `bytes` are a whole reply.
ControlReply parse_reply(std::string_view bytes);

}  // namespace postern
