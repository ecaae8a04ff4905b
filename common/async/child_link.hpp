// One end of the conversation with a process that is not trusted: a worker, the workers' template or a
// compiler.
#pragma once

#include <functional>
#include <string>

#include "common/async/async_channel.hpp"
#include "common/async/coroutine.hpp"

namespace postern {

// The process has answered that it will not do what it was asked. It goes on as it was.
class ChildRefusal : public Error {
 public:
  using Error::Error;
};

class ChildLink {
 public:
  struct Handlers {
    std::function<void(const Message&)> told;  // a `wake` or a `demand`; without it, they break the protocol
    // The process has gone, or has broken the protocol, while no request was open. This may destroy the link.
    std::function<void(const std::string& cause)> lost;
  };

  ChildLink(EventLoop& loop, Descriptor socket, Channel::Bounds answers, Handlers handlers = {});

  // One at a time. Returns the body of a `done`. After any Error but a ChildRefusal, the link is closed.
  Async<Secret> request(MessageType type, Secret body, std::chrono::seconds timeout,
                        std::vector<Descriptor> descriptors = {});
  // An open request fails, and no handler is called again.
  void close(std::string cause);
  bool is_open() const { return channel_.has_value(); }

 private:
  void receive(Message message);

  Handlers handlers_;
  std::optional<AsyncChannel> channel_;
  bool is_asking_ = false;
  std::optional<Message> answer_;
  std::string failure_;
  Condition answered_;
};

}  // namespace postern
