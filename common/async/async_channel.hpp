// A Channel on an event loop: it never blocks, whatever its peer does.
#pragma once

#include <deque>

#include "common/async/event_loop.hpp"
#include "common/messages/channel.hpp"

namespace postern {

class AsyncChannel {
 public:
  struct Handlers {
    // An Error from it counts as the peer's breach of the protocol.
    std::function<void(Message)> received;
    // The peer has gone, or has broken the protocol. It is the last call, and may destroy the channel.
    std::function<void(const std::string& cause)> lost;
  };

  AsyncChannel(EventLoop& loop, Descriptor socket, Channel::Bounds incoming, Handlers handlers);

  void send(MessageType type, const Secret& body, std::vector<Descriptor> descriptors = {});
  // How many messages the peer has yet to take.
  std::size_t backlog() const { return outbox_.size(); }

 private:
  struct Piece {
    Secret bytes;
    std::vector<Descriptor> descriptors;
    std::size_t sent = 0;
  };

  void read();
  void write();

  Channel channel_;
  Watch watch_;
  Handlers handlers_;
  std::deque<Piece> outbox_;
};

}  // namespace postern
