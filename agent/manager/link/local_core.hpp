// A core in the caller's own process, which is root's: `postern run` has one.
#pragma once

#include "agent/core/requests/core.hpp"
#include "agent/manager/link/core_link.hpp"

namespace postern {

class LocalCore final : public CoreLink {
 public:
  LocalCore(EventLoop& loop, CoreSettings settings, core::OpenDatapath open_datapath = open_kernel_datapath)
      : core_(loop, std::move(settings), std::move(open_datapath)) {}

  core::Core& core() { return core_; }

 private:
  void send(Message request) override {
    core_.answer(core::Peer::manager, std::move(request),
                 [this](Message reply) { receive(std::move(reply)); });
  }

  // The reply has come before send() returns.
  void await_reply() override { std::abort(); }

  core::Core core_;
};

}  // namespace postern
