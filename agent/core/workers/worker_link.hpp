// The agent's end of the conversation with one worker, which it does not trust.
#pragma once

#include <functional>
#include <string>

#include "common/async/event_loop.hpp"
#include "common/error.hpp"
#include "common/worker/channel.hpp"

namespace postern {

// A worker has answered that it will not do what it was asked. It goes on as it was.
class WorkerRefusal : public Error {
 public:
  using Error::Error;
};

class WorkerLink {
 public:
  // A request waits for this credential to be minted. The name is the worker's word.
  using Demand = std::function<void(std::string_view credential)>;

  struct Handlers {
    std::function<void()> woken;
    // The worker has gone, or has broken the protocol. This may destroy the link.
    std::function<void(const std::string& cause)> lost;
    Demand demanded;
  };

  WorkerLink(EventLoop& loop, Descriptor socket, Handlers handlers);

  // Waits for the answer, and throws Error unless it is `done`.
  void request(MessageType type, std::string_view body);

 private:
  void heed(const Message& message) const;
  void listen();
  void read();

  Channel channel_;
  Watch watch_;
  Handlers handlers_;
};

}  // namespace postern
