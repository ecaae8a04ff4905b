// Puts one sandbox's events on the record, under the identity that the agent knows for it.
#pragma once

#include <cstdint>
#include <string>

#include "agent/audit/audit_log.hpp"
#include "agent/datapath/kernel_flows.hpp"
#include "agent/datapath/programs.hpp"
#include "common/event_loop.hpp"
#include "common/worker/state_file.hpp"

namespace postern {

class Journal {
 public:
  // Makes the state file in `directory`, or takes over the one that is there.
  Journal(EventLoop& loop, AuditLog& audit, fs::path directory);
  // A worker had spoilt the state file's header, so this is a new one.
  bool was_reset() const { return was_reset_; }

  void identify(Subject subject) { subject_ = std::move(subject); }
  const Subject& subject() const { return subject_; }
  Descriptor open_state_file() const;
  const StateReader& state() const { return state_; }

  void note(const Note& note);
  void record_kernel_event(FlowEvent event, const SyntheticRanges& synthetic);
  // Records a batch of the workers' events now, and the rest in later turns of the loop.
  void collect();
  // Records all that the workers have written so far.
  void collect_all();
  // Records how many events the kernel and the workers have dropped since the last such record.
  void account_for_drops(std::uint64_t by_kernel);
  // Records the bytes of the flows that no worker sees, since the last such record. With no `flows`, it reads
  // them.
  void account_for_traffic(const Maps& maps, std::optional<std::vector<KernelFlow>> flows = std::nullopt);

 private:
  bool collect_batch();

  AuditLog& audit_;
  fs::path directory_;
  Subject subject_;
  bool was_reset_;
  StateReader state_;
  Timer later_;
  std::uint64_t drops_recorded_ = 0;
};

}  // namespace postern
