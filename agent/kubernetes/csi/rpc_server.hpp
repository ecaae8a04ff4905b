// Serves unary gRPC calls on Unix sockets, as bytes; gRPC's headers stay behind this one.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "common/async/event_loop.hpp"
#include "common/secret.hpp"

namespace postern::kubernetes {

// gRPC's own numbers.
enum class RpcCode : std::uint8_t {
  ok = 0,
  invalid_argument = 3,
  failed_precondition = 9,
  unimplemented = 12
};

struct RpcCall {
  std::string method;  // "/package.Service/Method"
  Secret request;
  // Takes the reply, or with another code than `ok`, a message. It may be called later, or too late.
  std::function<void(RpcCode code, const std::string& text)> answer;
};

// The handler runs on the loop, which must not run again once this is destroyed.
class RpcServer {
 public:
  RpcServer(EventLoop& loop, std::function<void(const RpcCall&)> handler);
  RpcServer(const RpcServer&) = delete;
  RpcServer& operator=(const RpcServer&) = delete;
  // Cancels the calls that are still open.
  ~RpcServer();

  void serve(Descriptor connection);

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace postern::kubernetes
