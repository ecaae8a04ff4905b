// Keeps a sandbox's listeners in its network namespace, and the kernel steering to them.
#include "agent/manager/lifecycle/sandbox.hpp"

namespace postern {

void Sandbox::ensure_listeners() {
  if (!network_namespace_) {
    network_namespace_ = ask<&core::Workloads::find_namespace>(
        record_.settings.network_namespace.value_or(""), record_.network_namespace);
  }
  if (listeners_) return;
  const std::uint32_t lane = record_.serving_lane;
  const std::optional<pid_t> pid = supervisor_.pid(lane);
  // A worker that is being stopped has the listeners of a namespace that the sandbox has left.
  if (pid && !supervisor_.is_stopping()) {
    if (auto recovered = ask<&core::Kernel::recover_listeners>(lane)) {
      listeners_ = std::make_shared<Listeners>(std::move(*recovered));
      return;
    }
  }
  const bool holds_ports = pid || supervisor_.is_dying(lane);
  supervisor_.kill(lane);
  if (!network_namespace_)
    throw Error("its network namespace is gone: name another with `sandbox update --netns`");
  awaits_ports_ = holds_ports;
  // Until there are listeners, a draining worker would not be told of a change.
  if (awaits_ports_) return supervisor_.kill(1 - lane);
  listeners_ = open_listeners(network_namespace_);
}

std::shared_ptr<const Listeners> Sandbox::open_listeners(const Descriptor& network_namespace) const {
  const bool awaits = record_.settings.await_namespace.value_or(false);
  return std::make_shared<Listeners>(ask<&core::Kernel::open_listeners>(network_namespace, awaits));
}

void Sandbox::activate(std::uint32_t events_per_second) {
  const Listeners none;
  ask<&core::Kernel::activate>((listeners_ ? *listeners_ : none).sockets,
                               record_.settings.await_namespace.value_or(false), events_per_second);
}

void Sandbox::leave_namespace() {
  in_force_ = false;
  supervisor_.stop();
  listeners_.reset();
  network_namespace_.reset();
}

}  // namespace postern
