#include "userspace-proxy/control.hpp"

#include <new>

#include "common/reason.hpp"

namespace postern::proxy {
namespace {

constexpr Channel::Bounds kFromAgent{.body_bytes = std::size_t{64} << 20, .descriptors = 0};
constexpr std::chrono::milliseconds kBatch{50};
constexpr std::size_t kMaxFailureLength = 1024;

}  // namespace

Control::Control(EventLoop& loop, Descriptor listener, Handler handler)
    : loop_(loop),
      handler_(std::move(handler)),
      batch_(loop),
      acceptor_(loop, std::move(listener),
                [this](Descriptor connection, bool) { adopt(std::move(connection)); }) {}

void Control::adopt(Descriptor connection) {
  hang_up();
  try {
    channel_.emplace(std::move(connection), kFromAgent);
    watch_.emplace(loop_, channel_->fd());
  } catch (const Error&) {
    return hang_up();
  }
  channel_->enqueue(MessageType::wake, {});
  serve();
}

void Control::hang_up() {
  watch_.reset();
  channel_.reset();
}

// A command is read only once the last answer has left, so nothing piles up for an agent that does not read.
void Control::serve() {
  try {
    if (channel_->flush()) {
      if (const auto message = channel_->try_receive()) answer(*message);
    }
    if (channel_->flush()) {
      watch_->when_readable([this] { serve(); });
    } else {
      watch_->when_writable([this] { serve(); });
    }
  } catch (const std::exception& error) {
    try {
      channel_->enqueue(MessageType::failed, error.what());
      channel_->flush();
    } catch (const Error&) {
      // The agent has gone.
    }
    hang_up();
  }
}

void Control::answer(const Message& message) {
  try {
    handler_(message);
    channel_->enqueue(MessageType::done, {});
  } catch (const std::bad_alloc&) {
    channel_->enqueue(MessageType::failed, reason_hint(Reason::memory_limit));
  } catch (const std::exception& error) {
    channel_->enqueue(MessageType::failed, std::string_view(error.what()).substr(0, kMaxFailureLength));
  }
}

void Control::announce_events(bool urgent) {
  if (urgent) return wake();
  if (!channel_ || std::exchange(batching_, true)) return;
  batch_.start(kBatch, [this] {
    batching_ = false;
    wake();
  });
}

void Control::demand(std::string_view credential) {
  if (!channel_) return;
  try {
    channel_->enqueue(MessageType::demand, credential);
    if (!channel_->flush()) watch_->when_writable([this] { serve(); });
  } catch (const Error&) {
    // As in wake().
  }
}

void Control::wake() {
  if (!channel_) return;
  try {
    // An agent that has fallen this far behind has wakes enough to read.
    if (!channel_->flush()) return;
    channel_->enqueue(MessageType::wake, {});
    if (!channel_->flush()) watch_->when_writable([this] { serve(); });
  } catch (const Error&) {
    // serve() may be running further up the stack, and will find the connection closed.
  }
}

}  // namespace postern::proxy
