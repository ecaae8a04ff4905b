// The worker's end of the channel to the agent. It never blocks, whatever the agent does.
#pragma once

#include <functional>
#include <optional>

#include "common/messages/channel.hpp"
#include "userspace-proxy/io/acceptor.hpp"
#include "userspace-proxy/io/event_loop.hpp"

namespace postern::proxy {

class Control {
 public:
  // Its return is answered with `done`, and an exception with `failed`.
  using Handler = std::function<void(const Message&)>;

  Control(EventLoop& loop, Descriptor listener, Handler handler);

  bool has_agent() const { return channel_.has_value(); }
  void announce_events(bool urgent);
  // An agent that is away misses it, and sends a configuration when it is back.
  void demand(std::string_view credential);

 private:
  void adopt(Descriptor connection);
  void serve();
  void answer(const Message& message);
  void wake();
  void hang_up();

  EventLoop& loop_;
  Handler handler_;
  std::optional<Channel> channel_;
  std::optional<Watch> watch_;
  Timer batch_;
  bool batching_ = false;
  Acceptor acceptor_;
};

}  // namespace postern::proxy
