// Keeps one sandbox's workers running: one that serves, and at times the one that it replaced.
//
// Each has a lane: a cgroup below the sandbox's worker cgroup, a control socket, and a part of the state
// file. A worker is found, and killed, by its cgroup, so no process ID is ever remembered.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>

#include "agent/core/lifecycle/journal.hpp"
#include "agent/core/workers/listeners.hpp"
#include "agent/core/workers/worker_link.hpp"
#include "agent/core/workers/worker_template.hpp"

namespace postern {

// Destroying it leaves the workers running.
class Supervisor {
 public:
  Supervisor(EventLoop& loop, WorkerTemplate& origin, Journal& journal, const Cgroup& cgroup,
             fs::path directory, WorkerLink::Demand demand);

  struct Duty {
    Secret configuration;  // encoded
    std::uint32_t lane = 0;
    std::uint32_t memory_mib = 0;
    const Listeners* listeners = nullptr;
    int dial_namespace = -1;
  };

  // When it returns, every live worker has the configuration, the one in `duty.lane` serves, and any
  // other is finishing those of its flows that are still allowed. A worker that fails to answer, or cannot
  // judge its flows by the configuration, is killed. If none can be started it throws, and goes on trying.
  void assign(Duty duty);
  // Kills the workers, and forgets the duty.
  void stop();
  void kill(std::uint32_t lane);
  // Whether the lane has a worker that an earlier agent started from another program than today's.
  bool is_outdated(std::uint32_t lane) const { return outdated_[lane]; }
  // Gives the lane's worker a configuration. One that is outdated may refuse, and then keeps its last.
  bool offer(std::uint32_t lane, const Secret& configuration);

  std::optional<pid_t> pid(std::uint32_t lane) const;
  std::uint64_t restarts() const { return restarts_; }
  // Why no worker serves; empty if one does.
  const std::string& trouble() const { return trouble_; }

 private:
  fs::path lane_cgroup(std::uint32_t lane) const;
  fs::path lane_socket(std::uint32_t lane) const;
  void connect(std::uint32_t lane);
  bool try_request(std::uint32_t lane, MessageType type, std::string_view body);
  void drain(std::uint32_t lane);
  void cut_flows(std::uint32_t lane, bool ending);
  void spawn();
  void serve();
  void lose(std::uint32_t lane, const std::string& cause);
  void restart_later(const std::string& cause);

  EventLoop& loop_;
  WorkerTemplate& origin_;
  Journal& journal_;
  const Cgroup& cgroup_;
  fs::path directory_;
  WorkerLink::Demand demand_;
  std::optional<Duty> duty_;
  std::array<std::unique_ptr<WorkerLink>, kLanes> links_;
  std::array<bool, kLanes> outdated_{};
  Timer restart_timer_;
  std::chrono::milliseconds backoff_{0};
  std::chrono::steady_clock::time_point spawned_;
  std::uint64_t restarts_ = 0;
  std::string trouble_;
};

}  // namespace postern
