// The process from which workers are forked. It is started afresh, so it has never held a secret.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "common/host/cgroup.hpp"
#include "common/worker/channel.hpp"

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
  explicit WorkerTemplate(bool outlive_agent);
  WorkerTemplate(const WorkerTemplate&) = delete;
  WorkerTemplate& operator=(const WorkerTemplate&) = delete;
  ~WorkerTemplate();

  void spawn(const Spawn& spawn, std::span<const int> descriptors);
  // Whether a worker runs the same program, byte for byte, as those that are started here.
  bool is_current(pid_t worker);

 private:
  void start();
  void stop();

  bool outlive_agent_;
  pid_t pid_ = 0;
  std::optional<Channel> channel_;
  std::map<std::pair<dev_t, ino_t>, bool> programs_;  // those that have been compared
};

}  // namespace postern
