#include "common/async/async_channel.hpp"

#include <sys/socket.h>

namespace postern {

AsyncChannel::AsyncChannel(EventLoop& loop, Descriptor socket, Channel::Bounds incoming, Handlers handlers)
    : channel_(std::move(socket), incoming), watch_(loop, channel_.fd()), handlers_(std::move(handlers)) {
  watch_.when_readable([this] { read(); });
}

void AsyncChannel::send(MessageType type, const Secret& body, std::vector<Descriptor> descriptors) {
  outbox_.push_back(
      {Secret(Channel::header_for(type, body.reveal()), body.reveal()), std::move(descriptors)});
  write();
}

void AsyncChannel::write() {
  try {
    for (; !outbox_.empty(); outbox_.pop_front()) {
      Piece& piece = outbox_.front();
      while (piece.sent < piece.bytes.reveal().size()) {
        std::vector<int> descriptors;
        descriptors.reserve(piece.descriptors.size());
        for (const Descriptor& descriptor : piece.descriptors) descriptors.push_back(descriptor.get());
        const std::size_t count = channel_.try_send(piece.bytes.reveal().substr(piece.sent), descriptors);
        if (count == 0) return watch_.when_writable([this] { write(); });
        piece.sent += count;
        piece.descriptors.clear();
      }
    }
  } catch (const Error&) {
    // If the peer has gone, read() reports that after its last messages. If not, it must not wait for these.
    ::shutdown(channel_.fd(), SHUT_WR);
    outbox_.clear();
  }
}

// One message a turn, so that a peer that floods only takes its turn with the others.
void AsyncChannel::read() {
  watch_.when_readable([this] { read(); });
  try {
    if (std::optional<Message> message = channel_.try_receive()) handlers_.received(std::move(*message));
  } catch (const Error& error) {
    watch_.when_readable(nullptr);
    const auto lost = handlers_.lost;
    lost(error.what());
  }
}

}  // namespace postern
