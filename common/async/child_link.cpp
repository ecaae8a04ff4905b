#include "common/async/child_link.hpp"

namespace postern {

ChildLink::ChildLink(EventLoop& loop, Descriptor socket, Channel::Bounds answers, Handlers handlers)
    : handlers_(std::move(handlers)) {
  const auto lose = [this](const std::string& cause) {
    close(cause);
    if (const auto lost = handlers_.lost; lost && !is_asking_) lost(cause);
  };
  channel_.emplace(loop, std::move(socket), answers,
                   AsyncChannel::Handlers{[this](Message message) { receive(std::move(message)); }, lose});
}

void ChildLink::receive(Message message) {
  if (handlers_.told && (message.type == MessageType::wake || message.type == MessageType::demand))
    return handlers_.told(message);
  if (!is_asking_ || answer_) throw Error("it spoke out of turn");
  answer_ = std::move(message);
  answered_.notify();
}

void ChildLink::close(std::string cause) {
  if (!channel_) return;
  failure_ = std::move(cause);
  channel_.reset();
  answered_.notify();
}

Async<Secret> ChildLink::request(MessageType type, Secret body, std::chrono::seconds timeout,
                                 std::vector<Descriptor> descriptors) {
  if (channel_) channel_->send(type, body, std::move(descriptors));
  is_asking_ = true;
  // Counted second by second, so that time for which the agent itself was stopped is not held against it.
  for (; timeout.count() > 0; --timeout) {
    if (co_await answered_.wait([this] { return answer_ || !channel_; }, std::chrono::seconds(1))) break;
  }
  is_asking_ = false;
  std::optional<Message> answer = std::exchange(answer_, std::nullopt);
  if (!answer) {
    close("it did not answer in time");
    throw Error("{}", failure_);
  }
  if (answer->type != MessageType::done) throw ChildRefusal("{}", printable(answer->body.reveal()));
  co_return std::move(answer->body);
}

}  // namespace postern
