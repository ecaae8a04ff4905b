// Puts one sandbox's events on the record, under the identity that the agent knows for it. Once it is made,
// nothing here fails for want of room.
#pragma once

#include <cstdint>
#include <string>

#include "agent/core/datapath/socket/kernel_flows.hpp"
#include "agent/manager/audit/budget.hpp"
#include "agent/manager/lifecycle/denial_list.hpp"
#include "common/async/event_loop.hpp"
#include "common/host/files.hpp"
#include "common/worker/state_file.hpp"

namespace postern {

class Journal {
 public:
  // Makes the state file in `directory`, or takes over the one that is there.
  Journal(EventLoop& loop, AuditLog& audit, fs::path directory);
  // A worker had spoilt the state file's header, so this is a new one.
  bool was_reset() const { return was_reset_; }

  void identify(Subject subject);
  const Subject& subject() const { return subject_; }
  Descriptor open_state_file() const;
  const StateReader& state() const { return state_; }
  const DenialList& denials() const { return denials_; }

  void note(const Note& note);
  void record_kernel_event(FlowEvent event, const SyntheticRanges& synthetic);
  // Records a batch of the workers' events now, and the rest in later turns of the loop.
  void collect();
  // Records all that the workers have written so far.
  void collect_all();
  // Records how many events the kernel and the workers have dropped since the last such record.
  void account_for_drops(std::uint64_t by_kernel);
  // Records the bytes of the flows that no worker sees, since the last such record.
  void account_for_traffic(const std::vector<KernelFlow>& flows);
  // Records all that was summed because the sandbox is past its budget. That is also done unasked.
  void write_sums() { write_sums(true); }

 private:
  // What has been recorded of a count that only grows.
  struct Mark {
    fs::path file;
    std::string content = try_read_file(file).value_or("");
    bool is_saved = true;
  };

  void write(const FlowEvent& event);
  bool collect_batch();
  void flush();
  void keep();
  void write_sums(bool all);
  void schedule_sums();

  AuditLog& audit_;
  fs::path directory_;
  Subject subject_;
  bool was_reset_;
  StateReader state_;
  Timer later_;
  Budget budget_;
  DenialList denials_;
  Timer sums_timer_;
  bool is_sums_timer_set_ = false;
  Timer settle_timer_;
  bool is_settle_timer_set_ = false;
  Mark drops_;
  Mark traffic_;
};

}  // namespace postern
