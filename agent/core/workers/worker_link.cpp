#include "agent/core/workers/worker_link.hpp"

#include "agent/core/workers/worker_template.hpp"

namespace postern {
namespace {

bool is_unasked(const Message& message) {
  return message.type == MessageType::wake || message.type == MessageType::demand;
}

}  // namespace

WorkerLink::WorkerLink(EventLoop& loop, Descriptor socket, Handlers handlers)
    : channel_(std::move(socket), kWorkerBounds),
      watch_(loop, channel_.fd()),
      handlers_(std::move(handlers)) {
  listen();
}

void WorkerLink::request(MessageType type, std::string_view body) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + kWorkerTimeout;
  channel_.send(type, body, kWorkerTimeout);
  // One deadline for all, or a worker could hold the agent with an endless run of wakes.
  for (auto now = Clock::now(); now < deadline; now = Clock::now()) {
    const Message answer = channel_.receive(std::chrono::ceil<std::chrono::milliseconds>(deadline - now));
    if (answer.type == MessageType::done) return;
    if (!is_unasked(answer)) throw WorkerRefusal("the worker refused: {}", printable(answer.body.reveal()));
    heed(answer);
  }
  throw Error("the worker did not answer in time");
}

void WorkerLink::listen() {
  watch_.when_readable([this] { read(); });
}

// One message a turn, so that a worker that floods the agent only takes its turn with the others.
void WorkerLink::read() {
  std::optional<Message> message;
  try {
    message = channel_.try_receive();
    if (message && !is_unasked(*message)) throw Error("the worker spoke out of turn");
  } catch (const Error& error) {
    const auto lost = handlers_.lost;
    lost(error.what());
    return;
  }
  listen();
  if (message) heed(*message);
}

void WorkerLink::heed(const Message& message) const {
  if (message.type == MessageType::demand) return handlers_.demanded(message.body.reveal());
  handlers_.woken();
}

}  // namespace postern
