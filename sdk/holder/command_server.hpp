// The process that starts a local sandbox's commands, and the holder's side of it.
#pragma once

#include "common/async/event_loop.hpp"
#include "sdk/holder/holder.hpp"

namespace postern::harness {

// Returns when the holder has gone, and every process below the caller too. The caller is the first process
// of a PID namespace, or a subreaper.
void serve_commands(Descriptor socket);

class CommandSession : public Session {
 public:
  // `loop` runs during every wait.
  CommandSession(EventLoop& loop, Caller& caller, Descriptor socket, fs::path workspace,
                 Environment environment);

  fs::path workspace() const override { return workspace_; }
  void idle() override;
  std::optional<int> run(RunOrder order, std::vector<Descriptor> files) override;
  void kill_all() override;
  void bind_main_policy() override {}

 protected:
  void set_environment(Environment environment) { environment_ = std::move(environment); }
  // Until the caller interrupts, the server has something to say, or `time` has passed.
  void wait(std::chrono::milliseconds time);

 private:
  EventLoop& loop_;
  Caller& caller_;
  DriverChannel channel_;
  fs::path workspace_;
  Environment environment_;
};

}  // namespace postern::harness
