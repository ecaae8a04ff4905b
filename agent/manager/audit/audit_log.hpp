// Writes audit records: one JSON object a line, each with the hash of the one before.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "agent/core/files/run_folder.hpp"
#include "agent/manager/audit/outlet.hpp"
#include "agent/manager/audit/subject.hpp"
#include "common/secret.hpp"
#include "common/worker/flow_event.hpp"

namespace postern {

class JsonLine;
class RunBook;
struct RunPage;

// Since this process began. No key holds text that a sandbox or a policy chose.
struct AuditTotals {
  std::map<std::tuple<Layer, Verdict, Reason>, std::uint64_t> flows;
  std::map<std::string, std::uint64_t, std::less<>> notes;  // by action; one with a count adds that
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_in = 0;
  TokenUsage tokens;
  std::uint64_t records_lost = 0;
};

// Some 25,000 records.
constexpr std::uint64_t kDefaultSandboxBudget = std::uint64_t{16} << 20U;

struct AuditOptions {
  std::optional<EvidenceKey> key;
  std::optional<RunFolder> run_folder;
  std::uint64_t sandbox_budget = kDefaultSandboxBudget;  // bytes at once, and in each hour
  bool keep_recent = false;
  bool quiet = false;  // nothing goes to standard error
  Secret fingerprint_key;
  std::string arguments;     // a JSON list, for the `start` of a run's one sandbox
  CoreLink* core = nullptr;  // if set, it writes to the folder of run records
};

// An event as it goes on the record: what a rule of learn mode allowed is would-deny, under no rule.
FlowEvent as_recorded(FlowEvent event);

class AuditLog {
 public:
  AuditLog(std::vector<Descriptor> files, std::string_view node, AuditOptions options = {});
  AuditLog(const AuditLog&) = delete;
  AuditLog& operator=(const AuditLog&) = delete;
  // Calls finish(), unless that was done.
  ~AuditLog();

  // These three come before the first record.
  void add_sink(AuditSink sink);
  // Goes on with the chain where the last agent stopped, as kept in `path`.
  void continue_sequence(const fs::path& path);
  // Keeps what run records are made of in `directory`, and declares what the last agent left in doubt.
  void keep_runs(const fs::path& directory);

  using Observer = std::function<void(const Subject&, const FlowEvent&)>;
  // It is shown each flow's event as that is written, and must not throw.
  void observe(Observer observer) { observer_ = std::move(observer); }

  // These three are held until flush(), and return the size of the record.
  std::size_t write(const Subject& subject, const FlowEvent& reported);
  std::size_t write(const Subject& subject, const Note& note);
  // One record for `flows` flows that count() was shown.
  std::size_t write_sum(const Subject& subject, const FlowEvent& sum, std::uint64_t flows,
                        std::chrono::system_clock::time_point since);
  // Adds a flow to the totals and the run record, and writes nothing.
  void count(const Subject& subject, const FlowEvent& event);

  // Names a secret in a way that only a holder of the installation's key can test; "unavailable" with no key.
  std::string fingerprint(const Subject& subject, const Secret& secret) const;

  // A file that takes no more does not stop the caller: its lost records are counted, and reported in it
  // once it does.
  void flush() { flush(false); }
  // The source of the flows that were last flushed has let go of them. After a crash before this call they
  // come again, and the next agent says so.
  void settle();
  // Says whether all that was summed for a sandbox would outlast this process.
  void report_sums(std::uint64_t sandbox, bool are_saved);
  // For every few seconds: signs a tail that has waited, notices a file that was moved away, and tries again
  // what found no room.
  void tend();
  // After the last record: a last try at all that is unwritten. False, with a warning, if some still is.
  bool finish();

  Outlet& first_outlet() { return outlets_.at(0); }
  std::uint64_t sandbox_budget() const { return options_.sandbox_budget; }
  bool owes_run_records() const;
  // The sandboxes that have no `end` yet.
  std::vector<Subject> living() const;
  // Why records are not reaching a file; empty if they are.
  const std::string& failure() const { return failure_; }
  const AuditTotals& totals() const { return totals_; }
  bool is_signed() const { return options_.key.has_value(); }
  // A line with the chain's name and last number, then the records after `seq` that are still in memory. For
  // another chain than `chain`, those are all; for none, there are none.
  std::string recent(std::string_view chain, std::uint64_t seq) const;

 private:
  struct Batch {
    std::uint64_t last_seq = 0;
    std::string lines;
  };

  JsonLine begin(const Subject& subject, std::string_view time, std::string_view layer);
  JsonLine begin_own(std::string_view action);
  void link(JsonLine& line);
  void end_line();
  void checkpoint();
  std::size_t write_flow(const Subject& subject, const FlowEvent& event, std::uint64_t flows,
                         std::string_view since);
  void unsettle(std::uint64_t sandbox, std::uint64_t events);

  void save_chain();
  void deliver();
  bool declare_losses(Outlet& outlet);
  void flush(bool retry);
  void retry();
  void follow_path(Outlet& outlet);
  void attempt(const std::function<void()>& upkeep);
  void warn(std::string_view message) const;

  void publish_due(bool retry);
  void publish(RunPage& page, bool& folder_works);
  void prune_runs();

  std::vector<Outlet> outlets_;
  std::string node_;
  AuditOptions options_;
  Observer observer_;
  Chain chain_ = Chain::begin();
  Chain saved_chain_;
  fs::path chain_path_;
  Descriptor chain_file_;
  std::uint64_t unflushed_events_ = 0;
  std::set<std::uint64_t> unsaved_sums_;  // by sandbox
  std::unique_ptr<RunBook> runs_;
  std::chrono::steady_clock::time_point prune_at_;
  std::uint64_t unpruned_bytes_ = 0;
  std::string pending_;
  std::size_t line_start_ = 0;
  std::uint64_t delivered_seq_ = 0;
  std::chrono::steady_clock::time_point signed_at_;
  bool wants_checkpoint_ = true;
  bool can_rotate_ = true;  // false from a failure until tend()
  bool is_finished_ = false;
  std::deque<Batch> recent_;
  std::size_t recent_bytes_ = 0;
  AuditTotals totals_;
  std::string upkeep_failure_;
  std::string failure_;
};

}  // namespace postern
