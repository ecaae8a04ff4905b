// The process from which workers are forked. It is started afresh, so it has never held a secret.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "common/async/child_link.hpp"
#include "common/async/turns.hpp"
#include "common/host/child.hpp"
#include "common/messages/spawn.hpp"

namespace postern {

// How long a worker, or the template, may take to answer.
constexpr std::chrono::seconds kWorkerTimeout{10};
// Neither says more than why it failed.
constexpr Channel::Bounds kWorkerBounds{.body_bytes = 4096};

fs::path worker_program();

class WorkerTemplate {
 public:
  // Starts it at once, to warm up while the caller does other work. With `outlive_agent`, workers are
  // kept out of the version 1 cgroups by which a service manager would kill them with the agent.
  WorkerTemplate(EventLoop& loop, bool outlive_agent);

  Async<> spawn(Spawn spawn, std::vector<Descriptor> descriptors);
  // Whether a worker runs the same program, byte for byte, as those that are started here.
  bool is_current(pid_t worker);

 private:
  void start();

  EventLoop& loop_;
  bool outlive_agent_;
  std::optional<Child> process_;
  std::optional<ChildLink> link_;
  Turns turns_;
  std::map<std::pair<dev_t, ino_t>, bool> programs_;  // those that have been compared
};

}  // namespace postern
