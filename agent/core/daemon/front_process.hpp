// Keeps one front running, and carries its requests to the table.
#pragma once

#include "agent/core/daemon/request_table.hpp"
#include "common/async/async_channel.hpp"
#include "common/host/child.hpp"

namespace postern {

struct FrontPlan {
  Peer peer{};
  std::string_view program;
  std::string_view name;
  std::size_t max_request_bytes = 0;
  // What it listens on. The core keeps the Unix sockets open too, so that callers wait for a restart.
  std::vector<fs::path> sockets;
  std::optional<Endpoint> endpoint;
};

// Destroying it kills the process, and removes its sockets. The loop must not run after that.
class FrontProcess {
 public:
  FrontProcess(Core& core, FrontPlan plan);
  FrontProcess(const FrontProcess&) = delete;
  FrontProcess& operator=(const FrontProcess&) = delete;
  ~FrontProcess();

  // Throws Error if the first process ends before it serves.
  Async<> await_start();
  // Later requests get no answer, as if the agent had gone: the kubelet takes a refusal as final.
  void stop_taking_requests() { takes_requests_ = false; }

 private:
  void start();
  void receive(const Message& message);
  Async<> answer(std::uint64_t life, std::uint64_t id, std::string name, Secret body);
  void lose(const std::string& cause);

  Core& core_;
  FrontPlan plan_;
  std::vector<Descriptor> listeners_;
  std::optional<Child> process_;
  std::optional<AsyncChannel> channel_;
  std::uint64_t life_ = 0;  // how many of its processes have ended
  std::size_t open_requests_ = 0;
  bool has_started_ = false;
  bool takes_requests_ = true;
  Condition changed_;
  Timer restart_timer_;
};

}  // namespace postern
