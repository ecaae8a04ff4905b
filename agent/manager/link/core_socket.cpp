#include "agent/manager/link/core_socket.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

namespace postern {
namespace {

// No step may take the loss for a request that was refused, and go on.
void or_exit(const auto& exchange) try { exchange(); } catch (const Error& error) {
  spdlog::error("postern-core is lost: {}", error.what());
  ::_exit(1);
}

}  // namespace

void CoreSocket::send(Message request) {
  if (request.body.reveal().size() > core::kCoreBounds.body_bytes)
    throw Error("a request is too large for the core");
  std::vector<int> descriptors;
  std::ranges::transform(request.descriptors, std::back_inserter(descriptors), &Descriptor::get);
  or_exit([&] { channel_.send(request.type, request.body.reveal(), kForever, descriptors); });
}

void CoreSocket::await_reply() {
  or_exit([this] { receive(channel_.receive(kForever)); });
}

std::unique_ptr<Watch> CoreSocket::watch(EventLoop& loop) {
  auto made = std::make_unique<Watch>(loop, channel_.fd());
  follow(*made);
  return made;
}

void CoreSocket::follow(Watch& watch) {
  watch.when_readable([this, &watch] {
    or_exit([this] {
      while (std::optional<Message> reply = channel_.try_receive()) receive(std::move(*reply));
    });
    follow(watch);
  });
}

}  // namespace postern
