// Puts events and totals in the state file, within the limit on denials.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "userspace-proxy/base/state_writer.hpp"

namespace postern::proxy {

class Recorder {
 public:
  using Clock = std::chrono::steady_clock;
  // Told of each event; `urgent` when the lane is filling.
  using Listener = std::function<void(bool urgent)>;

  Recorder(StateWriter& state, Listener listener) : state_(state), listener_(std::move(listener)) {}

  void set_denials_per_second(std::uint32_t rate) { rate_ = rate; }
  void set_ending(bool ending) { ending_ = ending; }
  // Stamps the event's time.
  void record(FlowEvent event, Clock::time_point now = Clock::now());
  // Blocks while the lane is half full, so that a flood slows down and loses no events. After 2 s it gives
  // up, and does not block again until the agent has taken some.
  void await_room();
  void count(Counter counter, std::uint64_t amount = 1) { state_.count(counter, amount); }
  std::atomic<std::uint64_t>* upload_account(std::uint64_t key) { return state_.upload_account(key); }

 private:
  friend class OpenFlow;

  bool admit_denial(Clock::time_point now);
  bool is_crowded() const;

  StateWriter& state_;
  Listener listener_;
  std::uint32_t rate_ = 0;
  bool ending_ = false;
  double recent_denials_ = 0;  // leaks away at the rate
  Clock::time_point last_denial_;
  std::uint32_t since_urgent_ = 0;
  std::optional<std::uint64_t> reader_stuck_at_;
  std::uint64_t open_flows_ = 0;
};

// A flow that owes an event. If the worker is killed first, the agent can tell how many were lost.
class OpenFlow {
 public:
  explicit OpenFlow(Recorder& recorder);
  OpenFlow(const OpenFlow&) = delete;
  OpenFlow& operator=(const OpenFlow&) = delete;
  ~OpenFlow() { release(); }

  void count_out(std::uint64_t bytes);
  void count_in(std::uint64_t bytes);
  // Adds the bytes and the duration.
  void close(FlowEvent event);

 private:
  void release();

  Recorder& recorder_;
  Recorder::Clock::time_point start_ = Recorder::Clock::now();
  std::uint64_t bytes_out_ = 0;
  std::uint64_t bytes_in_ = 0;
  bool open_ = true;
};

}  // namespace postern::proxy
