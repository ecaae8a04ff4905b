#include "agent/manager/link/core_link.hpp"

namespace postern {

void CoreLink::receive(Message reply) {
  const auto entry = slots_.extract(core::WireReader(reply).take<std::uint64_t>());
  const std::shared_ptr<Slot> slot = entry ? entry.mapped().lock() : nullptr;
  if (!slot) return;
  slot->reply = std::move(reply);
  if (slot->loop != nullptr) announce(slot);
}

// Later, since the reply may have come in the middle of a step that waits for another.
void CoreLink::announce(const std::shared_ptr<Slot>& slot) {
  slot->loop->post([wanted = std::weak_ptr(slot)] {
    if (const std::shared_ptr<Slot> found = wanted.lock()) found->when_ready();
  });
}

}  // namespace postern
