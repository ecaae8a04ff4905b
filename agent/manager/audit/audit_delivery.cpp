// Gets the audit log's records to its files, and owns up to those that did not arrive.
#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstring>

#include "agent/manager/audit/audit_log.hpp"
#include "agent/manager/audit/json_line.hpp"
#include "agent/manager/audit/run_book.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds kCheckpointInterval{10};
constexpr std::chrono::seconds kLastTimeout{5};
constexpr std::size_t kMaxRecentBytes = std::size_t{1} << 20U;
constexpr std::size_t kRoomKept = std::size_t{1} << 20U;

}  // namespace

void AuditLog::add_sink(AuditSink sink) {
  if (outlets_.size() == kMaxSinks) throw Error("an audit log has at most {} destinations", kMaxSinks);
  outlets_.emplace_back(std::move(sink));
}

void AuditLog::continue_sequence(const fs::path& path) {
  chain_path_ = path;
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  chain_ = Chain::read(file.get()).value_or(chain_);
  delivered_seq_ = chain_.head.seq;
  for (std::size_t place = 0; place < outlets_.size(); ++place) outlets_[place].resume(chain_, place);
  chain_.readers = {};
  save_chain();
}

void AuditLog::save_chain() {
  for (std::size_t place = 0; place < outlets_.size(); ++place) outlets_[place].keep_in(chain_, place);
  if (chain_path_.empty() || std::memcmp(&chain_, &saved_chain_, sizeof chain_) == 0) return;
  if (!chain_file_) chain_file_.reset(::open(chain_path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (chain_file_ && chain_.save(chain_file_.get())) {
    saved_chain_ = chain_;
  } else {
    upkeep_failure_ = "cannot keep the audit log's chain: " + describe_errno(errno);
  }
}

void AuditLog::settle() {
  if (unflushed_events_ != 0 || chain_.unsettled_events == 0) return;
  chain_.unsettled_sandbox = chain_.unsettled_events = 0;
  save_chain();
}

void AuditLog::report_sums(std::uint64_t sandbox, bool are_saved) {
  if (are_saved) {
    unsaved_sums_.erase(sandbox);
  } else {
    unsaved_sums_.insert(sandbox);
    chain_.sums_unsaved = 1;
    save_chain();
  }
}

// A crash between two saves may have cost the batch, and the next agent says so. No number is used twice.
void AuditLog::deliver() {
  save_chain();
  totals_.records_lost = 0;
  for (Outlet& outlet : outlets_) {
    outlet.offer(delivered_seq_ + 1, pending_);
    totals_.records_lost += outlet.records_lost();
    save_chain();
  }
  unflushed_events_ = 0;
  delivered_seq_ = chain_.head.seq;
  if (options_.keep_recent && !pending_.empty()) {
    recent_bytes_ += recent_.emplace_back(Batch{delivered_seq_, pending_}).lines.size();
    for (; recent_bytes_ > kMaxRecentBytes && recent_.size() > 1; recent_.pop_front())
      recent_bytes_ -= recent_.front().lines.size();
  }
  pending_.clear();
  if (pending_.capacity() > kRoomKept) pending_.shrink_to_fit();
}

// `after` ties the records before the gap to the chain again, so that later signatures cover them.
bool AuditLog::declare_losses(Outlet& outlet) {
  const std::vector<ChainLoss> losses = outlet.undeclared();
  if (losses.empty() || !outlet.failure().empty()) return false;
  for (const auto& [after, count] : losses) {
    JsonLine line = begin_own("records-lost");
    line.text("detail", "a destination took no more, or postern died while writing").number("count", count);
    link(line.open("after").number("seq", after.seq).text("hash", after.hash.text()).close());
  }
  checkpoint();
  outlet.await_declaration(chain_.head.seq);
  deliver();
  return true;
}

void AuditLog::attempt(const std::function<void()>& upkeep) {
  try {
    upkeep();
  } catch (const Error& error) {
    upkeep_failure_ = error.what();
  }
}

// Standard error may be the very pipe that has stalled.
void AuditLog::warn(std::string_view message) const {
  pollfd errors{STDERR_FILENO, POLLOUT};
  if (!options_.quiet && ::poll(&errors, 1, 0) > 0) spdlog::warn("{}", message);
}

void AuditLog::follow_path(Outlet& outlet) {
  if (!outlet.sink().follow_path(chain_.id(), is_finished_)) return;
  const std::string detail =
      fmt::format("the audit log {} was removed, and is begun anew", outlet.sink().path().native());
  warn(detail);
  link(begin_own("log-removed").text("detail", detail));
}

void AuditLog::flush(bool retry) {
  if (wants_checkpoint_) checkpoint();
  deliver();
  for (Outlet& outlet : outlets_) retry = declare_losses(outlet) || retry;
  if (runs_) {
    // A story is saved before its run record is written, so that a crash loses neither.
    report_sums(0, runs_->save());
    publish_due(retry);
  }
  chain_.sums_unsaved = unsaved_sums_.empty() ? 0 : 1;
  if (!unsaved_sums_.empty()) upkeep_failure_ = "cannot keep a sandbox's sums: is the state directory full?";
  std::string failure;
  for (Outlet& outlet : outlets_) {
    if (outlet.sink().is_full() && std::exchange(can_rotate_, false)) {
      attempt([&] {
        follow_path(outlet);
        checkpoint();
        deliver();
        if (outlet.sink().is_full()) outlet.sink().rotate();
        can_rotate_ = true;
      });
      wants_checkpoint_ = true;
    }
    if (!outlet.failure().empty()) failure = outlet.failure();
  }
  if (failure.empty()) failure = upkeep_failure_;
  if (failure_.empty() && !failure.empty()) warn(failure);
  failure_ = std::move(failure);
}

void AuditLog::retry() {
  upkeep_failure_.clear();
  can_rotate_ = true;
  for (Outlet& outlet : outlets_) attempt([&] { follow_path(outlet); });
  // On a quiet node, nothing else would find out that there is room again.
  const bool failing = std::ranges::any_of(outlets_, [&](const Outlet& outlet) {
    return !outlet.failure().empty() || (is_finished_ && outlet.last_seq() < delivered_seq_);
  });
  if (failing) link(begin_own("log-retry").text("detail", failure_));
  flush(true);
  settle();
}

void AuditLog::tend() {
  if (std::chrono::steady_clock::now() - signed_at_ >= kCheckpointInterval) wants_checkpoint_ = true;
  retry();
  attempt([&] { prune_runs(); });
}

bool AuditLog::finish() {
  is_finished_ = true;
  // A slow reader gets a last chance, and one that has stalled is waited for only once.
  bool is_read = true;
  const auto drain = [&] {
    for (Outlet& outlet : outlets_)
      is_read = outlet.drain(is_read ? kLastTimeout : std::chrono::seconds(0)) && is_read;
  };
  for (Outlet& outlet : outlets_) outlet.sink().release_spare();
  drain();
  wants_checkpoint_ = true;
  retry();
  drain();
  flush();
  drain();
  save_chain();

  std::string missing;
  for (Outlet& outlet : outlets_) {
    if (const std::uint64_t has = outlet.sink().is_deleted() ? 0 : outlet.last_seq(); has < delivered_seq_) {
      missing = fmt::format("the audit log lacks records {} to {} of chain {}", has + 1, delivered_seq_,
                            chain_.id());
    } else if (outlet.owes_declaration()) {
      missing = "the audit log lacks records, and does not say so yet";
    }
  }
  if (owes_run_records())
    missing += missing.empty() ? "a run record is unwritten" : ", and a run record is unwritten";
  if (!missing.empty()) warn(missing);
  return missing.empty();
}

std::string AuditLog::recent(std::string_view chain, std::uint64_t seq) const {
  std::string text = fmt::format("{} {}\n", chain_.id(), delivered_seq_);
  if (chain.empty()) return text;
  for (const Batch& batch : recent_) {
    if (chain != chain_.id() || batch.last_seq > seq) text += batch.lines;
  }
  return text;
}

}  // namespace postern
