// The bounded, versioned tmpfs file that outlives both agent and worker: names, counters and events.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/messages/spawn.hpp"
#include "common/policy/address_guard.hpp"
#include "common/worker/flow_event.hpp"

namespace postern {

constexpr std::uint32_t kStateFileVersion = 3;

// Totals over the sandbox's life.
struct WorkerCounters {
  std::uint64_t connections = 0;
  std::uint64_t requests = 0;
  std::uint64_t denials = 0;
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_in = 0;
  std::uint64_t names = 0;
  std::uint64_t events_dropped = 0;  // over the limit on events, or with the lane full
};

// Sizes an empty file and writes its header. The file is sparse: pages cost memory only once used.
void format_state_file(int fd);

class StateMapping;

// The agent's view. A worker can write any byte of the file at any time, and no content can make these
// calls crash, hang or read out of bounds.
class StateReader {
 public:
  // Throws Error if the file has another version or size. Does not keep `fd`.
  explicit StateReader(int fd);
  StateReader(const StateReader&) = delete;
  StateReader& operator=(const StateReader&) = delete;
  ~StateReader();

  struct Drained {
    std::size_t events = 0;
    bool damaged = false;  // the lane made no sense, and what was in it is skipped
  };

  // Hands over at most `most` events, calls `commit`, and only then frees their room: a crash repeats
  // events, and never loses one. An event's views last until `sink` returns.
  Drained drain(std::uint32_t lane, std::size_t most, const std::function<void(const FlowEvent&)>& sink,
                const std::function<void()>& commit);
  // Shows the events that wait, and leaves them.
  void peek(std::uint32_t lane, const std::function<void(const FlowEvent&)>& sink) const;
  WorkerCounters counters() const;
  // Flows of the lane's worker that have begun and have no event yet. A new worker starts it at zero.
  std::uint64_t open_flows(std::uint32_t lane) const;
  std::optional<std::string> name_of(const Address& synthetic, const SyntheticRanges& ranges) const;

 private:
  std::unique_ptr<StateMapping> mapping_;
};

}  // namespace postern
