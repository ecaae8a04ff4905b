// The worker's view of the state file. Each change becomes true with one store, so a kill loses only that
// one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/worker/state_layout.hpp"

namespace postern {

class StateWriter {
 public:
  // Throws Error if the file has another version or size, or there is no such lane. Does not keep `fd`.
  StateWriter(int fd, std::uint32_t lane);

  // Cuts texts that are too long. False if there is no room; a quarter of the lane is kept for denials.
  bool append(const FlowEvent& event);
  // Bytes of events that the agent has not taken.
  std::uint64_t backlog() const;
  // Bytes of events that the agent has ever taken.
  std::uint64_t consumed() const { return control().consumed.load(std::memory_order_acquire); }
  void count(Counter counter, std::uint64_t amount = 1);
  void set_open_flows(std::uint64_t flows);
  // The bytes spent under `key`, which is not zero. Null if it has no account and none is free.
  std::atomic<std::uint64_t>* upload_account(std::uint64_t key);

  // Only the worker that has the listeners may add names.
  std::optional<std::uint32_t> add_name(std::string_view name, bool wildcard);
  std::uint32_t name_count() const { return mapping_.name_count(); }
  std::optional<std::string> name_at(std::uint32_t slot) const { return mapping_.name_at(slot); }
  bool is_wildcard(std::uint32_t slot) const {
    const NameSlot& entry = mapping_.layout().names[slot];
    return !mapping_.back(&entry, sizeof entry) || entry.wildcard != 0;
  }

 private:
  LaneControl& control() const { return mapping_.layout().lanes[lane_]; }

  StateMapping mapping_;
  std::uint32_t lane_;
};

}  // namespace postern
