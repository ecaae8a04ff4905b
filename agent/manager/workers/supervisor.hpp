// Keeps one sandbox's workers running: one that serves, and at times the one that it replaced.
//
// Each has a lane: a cgroup below the sandbox's worker cgroup, a control socket, and a part of the state
// file. A worker is found, and killed, by its cgroup, so no process ID is ever remembered.
//
// assign() and stop() only say what is wanted. One coroutine talks to the workers until they match, so no
// caller waits for a worker unless it asks to.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>

#include "agent/core/datapath/listeners.hpp"
#include "agent/manager/lifecycle/journal.hpp"
#include "agent/manager/link/core_link.hpp"

namespace postern {

// Destroying it leaves the workers running. Unless it has been stopped and has settled, the loop must not run
// again.
class Supervisor {
 public:
  struct Handlers {
    // A request waits for this credential to be minted. The name is the worker's word.
    std::function<void(std::string_view credential)> demanded;
    // The other lane is about to serve, in place of an outdated worker. An Error prevents that.
    std::function<void()> switching_lane;
    std::function<void()> settled;
  };

  Supervisor(EventLoop& loop, CoreLink& core, std::uint64_t sandbox, Journal& journal, fs::path directory,
             Handlers handlers);

  struct Duty {
    Secret configuration;  // encoded
    std::uint32_t lane = 0;
    std::uint32_t memory_mib = 0;
    std::shared_ptr<const Listeners> listeners;
    std::shared_ptr<const Descriptor> dial_namespace;
  };

  // Once it has settled, every live worker has the configuration, the one in `duty.lane` serves, and any
  // other is finishing those of its flows that are still allowed. A worker that fails to answer, or cannot
  // judge its flows by the configuration, is killed. If none can be started, it goes on trying.
  void assign(Duty duty);
  // Once it has settled, the workers have recorded their flows and have been killed.
  void stop();
  // Waits until all that has been asked so far is done, or has failed.
  Async<> settle();
  bool is_settled() const { return done_ == asked_; }
  bool is_unsettled_for(std::chrono::seconds time) const {
    return !is_settled() && std::chrono::steady_clock::now() - unsettled_since_ >= time;
  }
  // Why the last duty has no worker; empty if it has.
  const std::string& failure() const { return failure_; }

  // Kills the worker without waiting for its end, which the kernel may delay.
  void kill(std::uint32_t lane);
  bool is_dying(std::uint32_t lane) const { return killed_at_[lane].has_value(); }
  // Waits until the lane's killed worker has ended. Throws Error if that takes over kWorkerTimeout.
  Async<> await_death(std::uint32_t lane);
  // Whether the lane has a worker that an earlier agent started from another program than today's.
  bool is_outdated(std::uint32_t lane) const { return outdated_[lane]; }
  bool is_stopping() const { return is_stopping_; }
  std::optional<pid_t> pid(std::uint32_t lane) const;
  std::uint64_t restarts() const { return restarts_; }
  // Why no worker serves, or that a killed worker does not end; otherwise empty.
  std::string trouble() const { return trouble_.empty() ? why_any_stuck() : trouble_; }

 private:
  fs::path lane_socket(std::uint32_t lane) const;
  void ask();
  void start_talking();
  Async<> talk();
  Async<> stop_workers();
  Async<> carry_out(Duty duty, std::uint64_t asked);
  Async<> probe();
  void connect(std::uint32_t lane);
  Async<> request(std::uint32_t lane, MessageType type, Secret body);
  Async<bool> try_request(std::uint32_t lane, MessageType type, Secret body);
  Async<> drain(std::uint32_t lane, const Secret& configuration);
  Async<> cut_flows(std::uint32_t lane, const Secret& configuration, bool ending);
  Async<> spawn_worker(const Duty& duty);
  Async<> reap(std::uint32_t lane);
  // A worker is stuck if it is still dying kWorkerTimeout after it was killed. Both are empty if none is.
  std::string why_stuck(std::uint32_t lane) const;
  std::string why_any_stuck() const;
  void lose(std::uint32_t lane, const std::string& cause);
  void restart_later(const std::string& cause);

  EventLoop& loop_;
  CoreLink& core_;
  std::uint64_t sandbox_;
  Journal& journal_;
  fs::path directory_;
  Handlers handlers_;
  std::optional<Duty> duty_;
  bool is_stopping_ = false;
  Secret stopped_configuration_;
  std::uint64_t asked_ = 0;  // counts assign(), stop() and restarts
  std::uint64_t done_ = 0;
  std::chrono::steady_clock::time_point unsettled_since_;
  bool is_talking_ = false;
  Condition progress_;
  std::array<std::shared_ptr<ChildLink>, kLanes> links_;
  std::array<bool, kLanes> outdated_{};
  std::array<std::optional<std::chrono::steady_clock::time_point>, kLanes> killed_at_;  // until it is reaped
  Timer probe_timer_;
  Timer restart_timer_;
  std::chrono::milliseconds backoff_{0};
  std::chrono::steady_clock::time_point spawned_;
  std::uint64_t restarts_ = 0;
  std::string failure_;
  std::string trouble_;
};

}  // namespace postern
