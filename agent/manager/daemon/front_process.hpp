// Keeps one front running, and carries its requests to the table.
#pragma once

#include "agent/manager/daemon/request_table.hpp"
#include "agent/manager/link/helper_process.hpp"
#include "common/async/async_channel.hpp"

namespace postern {

struct FrontPlan {
  Front front{};
  Peer peer{};
  std::size_t max_request_bytes = 0;
};

// Destroying it kills the process. The loop must not run after that.
class FrontProcess {
 public:
  FrontProcess(Manager& manager, FrontPlan plan);
  FrontProcess(const FrontProcess&) = delete;
  FrontProcess& operator=(const FrontProcess&) = delete;

  // Throws Error if the first process ends before it serves.
  Async<> await_start();
  // Later requests get no answer, as if the agent had gone: the kubelet takes a refusal as final.
  void stop_taking_requests() { takes_requests_ = false; }

 private:
  void start();
  void receive(const Message& message);
  Async<> answer(std::uint64_t life, std::uint64_t id, std::string name, Secret body);
  void lose(const std::string& cause);

  Manager& manager_;
  FrontPlan plan_;
  std::string_view name_ = name_of(plan_.front);
  std::optional<HelperProcess> process_;
  std::optional<AsyncChannel> channel_;
  std::uint64_t life_ = 0;  // how many of its processes have ended
  std::size_t open_requests_ = 0;
  bool has_started_ = false;
  bool takes_requests_ = true;
  Condition changed_;
  Timer restart_timer_;
};

}  // namespace postern
