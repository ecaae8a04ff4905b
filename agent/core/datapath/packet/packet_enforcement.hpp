// Holds a sandbox that has a network stack of its own, by its pod's device.
//
// The rules, the counters and the hooks on the worker's cgroup are the socket path's. The hooks on the
// sandbox's cgroup see only the runtime's processes, and deny them everything.
#pragma once

#include "agent/core/datapath/packet/held_device.hpp"
#include "agent/core/datapath/socket/socket_enforcement.hpp"

namespace postern {

class PacketEnforcement final : public SocketEnforcement {
 public:
  PacketEnforcement(SocketEnforcement&& sockets, const CoreSettings& node, Stack stack);

  std::vector<std::string> ensure() override;
  void activate(const Steering& steering, std::uint32_t events_per_second) override;
  void reset_connections() override;

  // Binds the namespace's device, unless it is bound already.
  Listeners open_listeners(const Descriptor& network_namespace, std::uint16_t port,
                           const PodLink* link) override;
  std::optional<Listeners> recover_listeners(pid_t worker) override;
  std::optional<SocketSearch> search_sockets(bool /*finds_stale*/) const override { return std::nullopt; }

 private:
  postern_sandbox record_for(Side side) const override;
  void bind(const Descriptor& network_namespace, const PodLink& link);

  Stack stack_;
  HeldDevice device_;
};

}  // namespace postern
