// The link to postern-core. If that has gone, the process ends at once, as if it had been killed with it.
#pragma once

#include "agent/manager/link/core_link.hpp"

namespace postern {

class CoreSocket final : public CoreLink {
 public:
  explicit CoreSocket(Descriptor socket) : channel_(std::move(socket), core::kCoreBounds) {}

  // While the result lives, the loop takes in the replies that nothing blocks for.
  std::unique_ptr<Watch> watch(EventLoop& loop);

 private:
  void send(Message request) override;
  void await_reply() override;
  void follow(Watch& watch);

  Channel channel_;
};

}  // namespace postern
