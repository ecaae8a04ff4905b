// What a sandbox is meant to be, as kept on the private tmpfs. Saving it is the commit point of every
// change: whatever a crash interrupts, the next agent makes the machine match the record.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "agent/manager/credentials/authority.hpp"
#include "agent/manager/lifecycle/settings.hpp"
#include "common/worker/state_file.hpp"

namespace postern {

constexpr std::uint32_t kRecordVersion = 1;

enum class Phase : std::uint8_t {
  closed,   // enforced, with nothing allowed and no secret; it goes once its cgroup is empty
  serving,  // enforced, with a worker
  gone,     // being taken apart
};

constexpr std::array<std::string_view, 3> json_names(Phase) {
  return {"closed", "serving", "gone"};
}

struct Record {
  std::uint32_t version = kRecordVersion;
  // What its workers speak and write. They could lie about either, so only these can stop an agent starting.
  std::uint16_t message_version = kMessageVersion;
  std::uint32_t state_version = kStateFileVersion;
  std::uint64_t id = 0;
  Phase phase = Phase::closed;
  SandboxSettings settings;
  Policy policy;  // resolved once, so that a later loader cannot read it differently
  Authority authority;
  SyntheticRanges synthetic;            // fixed for its life, whatever the node's become
  std::uint64_t network_namespace = 0;  // where its listeners belong; 0 while that is awaited
  std::uint32_t serving_lane = 0;
  std::string gap;  // the last lapse in enforcement, until an update acknowledges it
};

// Only a record that is serving can fail for want of room, and only if it has grown.
void save_record(const fs::path& directory, const Record& record);
// Nothing if there is none. Throws Error if this binary cannot read it, or cannot talk to its workers.
std::optional<Record> load_record(const fs::path& directory);

}  // namespace postern
