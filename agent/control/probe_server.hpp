// Answers the kubelet's probes and Prometheus over TCP, with plain text.
#pragma once

#include <functional>
#include <list>

#include "agent/control/http.hpp"
#include "common/address.hpp"
#include "common/async/event_loop.hpp"
#include "common/descriptor.hpp"

namespace postern {

// Anyone in the cluster can reach it, so it takes few connections, and small requests, and drops the oldest.
// It runs on the node's loop, so that an answer shows that to be alive.
class ProbeServer {
 public:
  using Handler = std::function<ControlReply(std::string_view path)>;

  ProbeServer(EventLoop& loop, const Endpoint& endpoint, Handler handler);
  ProbeServer(const ProbeServer&) = delete;
  ProbeServer& operator=(const ProbeServer&) = delete;
  ~ProbeServer();

 private:
  struct Connection;
  void accept();
  void read(Connection& connection);
  void write(Connection& connection);
  void close(const Connection& connection);

  EventLoop& loop_;
  Handler handler_;
  Descriptor listener_;
  Watch watch_;
  Timer pause_;
  std::list<Connection> connections_;
};

}  // namespace postern
