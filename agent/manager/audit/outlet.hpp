// One destination of audit records, and which of them it has. One that stalls or is full costs records, and
// never holds the writer up.
#pragma once

#include <deque>
#include <vector>

#include "agent/manager/audit/audit_sink.hpp"
#include "agent/manager/audit/chain.hpp"

namespace postern {

class Outlet {
 public:
  explicit Outlet(AuditSink sink) : sink_(std::move(sink)) {}

  // `place` is its number among the chain's readers.
  void resume(const Chain& chain, std::size_t place);
  void keep_in(Chain& chain, std::size_t place) const;

  // Takes whole lines, of which the first is the record `first`. What a reader does not take now waits.
  void offer(std::uint64_t first, std::string_view lines);
  // Takes whole lines that are no records. False, with errno, if writing failed; or with EAGAIN if some wait.
  bool write_between(std::string_view lines);
  // Writes what waits, for as long as the reader takes some within `timeout`. True if nothing is left.
  bool drain(std::chrono::milliseconds timeout);

  // The losses that have no declaration on its way.
  std::vector<ChainLoss> undeclared() const;
  // Those are declared once the record `seq` has arrived.
  void await_declaration(std::uint64_t seq);
  bool owes_declaration() const { return !losses_.empty(); }

  // The last record that was really written.
  std::uint64_t last_seq() const { return has_.seq; }
  std::uint64_t records_lost() const { return records_lost_; }
  // Why the last records were not taken; empty if they were.
  const std::string& failure() const { return failure_; }
  AuditSink& sink() { return sink_; }

 private:
  struct Batch {
    std::uint64_t next_seq = 0;  // of the line that begins at `arrived`; 0 if they are no records
    std::string lines;
    std::size_t arrived = 0;
    std::size_t written = 0;
  };
  struct Loss : ChainLoss {
    std::uint64_t declared_at = 0;
  };

  void arrive(Batch& batch, std::size_t end);
  void drop(std::uint64_t first, std::string_view lines, int error);

  AuditSink sink_;
  ChainLink has_;
  std::vector<Loss> losses_;
  std::deque<Batch> backlog_;
  std::size_t backlog_bytes_ = 0;
  std::uint64_t records_lost_ = 0;
  std::string failure_;
  int other_error_ = 0;  // of lines that are no records
};

}  // namespace postern
