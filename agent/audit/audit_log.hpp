// Writes audit records: one JSON object a line, each with the hash of the one before.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "agent/audit/audit_sink.hpp"
#include "agent/audit/chain.hpp"
#include "agent/audit/subject.hpp"
#include "common/worker/flow_event.hpp"

namespace postern {

class JsonLine;
class RunBook;
class Tally;
struct RunStory;

// Since this process began. No key holds text that a sandbox or a policy chose.
struct AuditTotals {
  std::map<std::tuple<Layer, Verdict, Reason>, std::uint64_t> flows;
  std::map<std::string, std::uint64_t, std::less<>> notes;  // by action; one with a count adds that
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_in = 0;
  TokenUsage tokens;
  std::uint64_t records_lost = 0;
};

struct AuditOptions {
  std::optional<EvidenceKey> key;
  std::string run_record_prefix;  // how the paths of run records begin; empty for no files
  gid_t readers = 0;              // their group
  bool keep_recent = false;
};

// An event as it goes on the record: what a rule of learn mode allowed is would-deny, under no rule.
FlowEvent as_recorded(FlowEvent event);

class AuditLog {
 public:
  AuditLog(std::vector<Descriptor> files, std::string_view node, AuditOptions options = {});
  AuditLog(const AuditLog&) = delete;
  AuditLog& operator=(const AuditLog&) = delete;
  // Signs what is not signed yet.
  ~AuditLog();

  // These three come before the first record.
  void add_sink(AuditSink sink);
  // Goes on with the chain where the last agent stopped, as kept in `path`.
  void continue_sequence(const fs::path& path);
  // Keeps what run records are made of in `directory`.
  void keep_runs(const fs::path& directory);

  using Observer = std::function<void(const Subject&, const FlowEvent&)>;
  // It is shown each flow's event as that is written, and must not throw.
  void observe(Observer observer) { observer_ = std::move(observer); }

  // Held until flush().
  void write(const Subject& subject, const FlowEvent& reported);
  void write(const Subject& subject, const Note& note);
  // A file that takes no more does not stop the caller: its lost records are counted, and reported in it
  // once it does.
  void flush();
  // For every few seconds: signs a tail that has waited, and notices a file that was moved away.
  void tend();

  // Why records are not reaching a file; empty if they are.
  const std::string& failure() const { return failure_; }
  const AuditTotals& totals() const { return totals_; }
  bool is_signed() const { return options_.key.has_value(); }
  // A line with the chain's name and last number, then the records after `seq` that are still in memory. For
  // another chain than `chain`, those are all; for none, there are none.
  std::string recent(std::string_view chain, std::uint64_t seq) const;

 private:
  struct Loss {
    ChainLink after;
    std::uint64_t count = 0;
  };
  struct Outlet {
    AuditSink sink;
    std::vector<Loss> undeclared;
    std::string failure;
  };
  struct Batch {
    std::uint64_t last_seq = 0;
    std::string lines;
  };

  JsonLine begin(const Subject& subject, std::string_view time, std::string_view layer);
  JsonLine begin_own(std::string_view action);
  void link(JsonLine& line);
  void end_line();
  void checkpoint();
  void deliver();
  void deliver_to(std::size_t place);
  void declare_losses(Outlet& outlet);
  void attempt(const std::function<void()>& upkeep);
  void publish(const RunStory& story, const Tally& tally);

  std::vector<Outlet> outlets_;
  std::string node_;
  AuditOptions options_;
  Observer observer_;
  Chain chain_ = Chain::begin();
  Descriptor chain_file_;
  std::unique_ptr<RunBook> runs_;
  std::string pending_;
  std::size_t line_start_ = 0;
  std::uint64_t delivered_seq_ = 0;
  std::chrono::steady_clock::time_point signed_at_;
  bool wants_checkpoint_ = true;
  std::deque<Batch> recent_;
  std::size_t recent_bytes_ = 0;
  AuditTotals totals_;
  std::string upkeep_failure_;
  std::string failure_;
};

}  // namespace postern
