// The parts of the core, and the one way in to them.
#pragma once

#include "agent/core/requests/signature.hpp"
#include "common/async/async_channel.hpp"

namespace postern::core {

// Destroying it leaves every sandbox enforced, and served. The loop must not run after that.
class Core {
 public:
  using Reply = std::function<void(Message)>;

  // It changes nothing that an earlier agent left, until the manager asks for Kernel::open().
  Core(EventLoop& loop, CoreSettings settings, OpenDatapath open_datapath = open_kernel_datapath);

  // Calls `reply` once, before it returns unless the request is Async. Throws Error if the message has no
  // ticket to reply to.
  void answer(Peer peer, Message request, const Reply& reply);
  // Answers all that comes on the socket, in place of the peer's earlier one. It never waits for the peer.
  void serve(Peer peer, Descriptor socket, std::function<void(const std::string& cause)> lost);

  template <typename Part>
  Part& part() {
    return std::get<Part&>(std::tie(life_, permits_, workers_, kernel_, workloads_, helpers_, files_, log_,
                                    run_folder_, pods_, volumes_, gates_));
  }

  EventLoop& loop() const { return loop_; }

 private:
  EventLoop& loop_;
  CoreSettings settings_;
  std::array<std::optional<AsyncChannel>, 2> channels_;  // by peer
  Life life_;
  Permits permits_;
  Pods pods_;
  Workers workers_;
  Kernel kernel_;
  Workloads workloads_;
  Helpers helpers_;
  Files files_;
  LogFile log_;
  RunFolder run_folder_;
  Volumes volumes_;
  Gates gates_;
};

}  // namespace postern::core
