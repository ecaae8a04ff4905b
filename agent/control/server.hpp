// Accepts root's connections on the control socket, and carries their requests and replies.
#pragma once

#include <sys/types.h>

#include <functional>
#include <list>

#include "agent/control/http.hpp"
#include "common/async/event_loop.hpp"
#include "common/host/files.hpp"

namespace postern {

ControlReply error_reply(unsigned status, std::string_view message);

class ControlServer {
 public:
  using Handler = std::function<ControlReply(const ControlRequest& request, pid_t caller)>;

  ControlServer(EventLoop& loop, fs::path path, Handler handler);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

 private:
  struct Connection;
  void accept();
  void read(Connection& connection);
  void handle(Connection& connection, const std::function<ControlReply()>& attempt,
              std::chrono::milliseconds pause);
  void answer(Connection& connection, const ControlReply& reply);
  void write(Connection& connection);
  void close(const Connection& connection);

  EventLoop& loop_;
  fs::path path_;
  Handler handler_;
  Descriptor listener_;
  Watch watch_;
  Timer pause_;
  std::list<Connection> connections_;
};

}  // namespace postern
