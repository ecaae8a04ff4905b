// Gets the audit log's records to its files, and owns up to those that did not arrive.
#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/audit/audit_log.hpp"
#include "agent/audit/json_line.hpp"
#include "agent/audit/run_book.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds kCheckpointInterval{10};
constexpr std::size_t kMostRecentBytes = std::size_t{1} << 20U;
constexpr std::size_t kRoomKept = std::size_t{1} << 20U;

}  // namespace

void AuditLog::add_sink(AuditSink sink) {
  if (outlets_.size() == kMostSinks) throw Error("an audit log has at most {} destinations", kMostSinks);
  outlets_.push_back({std::move(sink)});
}

void AuditLog::continue_sequence(const fs::path& path) {
  chain_file_ = open_file(path, O_RDWR | O_CREAT, 0600);
  chain_ = Chain::read(chain_file_.get()).value_or(chain_);
  delivered_seq_ = chain_.head.seq;
  for (std::size_t place = 0; place < kMostSinks; ++place) {
    Chain::Reader& reader = chain_.readers.at(place);
    const bool in_use = place < outlets_.size();
    if (!in_use || reader.in_use == 0) reader = {chain_.head, in_use ? 1U : 0U};
  }
}

void AuditLog::deliver_to(std::size_t place) {
  Outlet& outlet = outlets_[place];
  ChainLink& has = chain_.readers.at(place).has;
  const std::size_t taken = outlet.sink.write(pending_);
  if (pending_.empty()) return;
  const bool whole = taken == pending_.size();
  outlet.failure = whole ? "" : "cannot write the audit log: " + describe_errno(errno);

  ChainLink last = chain_.head;
  if (!whole) {
    // A line that lacks only its end gets that with the next write.
    std::string_view lines = std::string_view(pending_).substr(0, taken + 1);
    const auto count = static_cast<std::uint64_t>(std::ranges::count(lines, '\n'));
    totals_.records_lost += chain_.head.seq - delivered_seq_ - count;
    if (count == 0) return;
    lines = lines.substr(0, lines.rfind('\n'));
    last = {delivered_seq_ + count, Digest::of(lines.substr(lines.rfind('\n') + 1))};
  }
  if (has.seq < delivered_seq_) outlet.undeclared.push_back({has, delivered_seq_ - has.seq});
  has = last;
}

// A crash between the two saves may have cost the batch, and the next agent says so. No number is used twice.
void AuditLog::deliver() {
  const auto save_chain = [this] {
    if (!pending_.empty() && chain_file_ && !chain_.save(chain_file_.get()))
      upkeep_failure_ = "cannot keep the audit log's chain: " + describe_errno(errno);
  };
  save_chain();
  for (std::size_t place = 0; place < outlets_.size(); ++place) deliver_to(place);
  save_chain();
  delivered_seq_ = chain_.head.seq;
  if (options_.keep_recent && !pending_.empty()) {
    recent_bytes_ += recent_.emplace_back(Batch{delivered_seq_, pending_}).lines.size();
    for (; recent_bytes_ > kMostRecentBytes && recent_.size() > 1; recent_.pop_front())
      recent_bytes_ -= recent_.front().lines.size();
  }
  pending_.clear();
  if (pending_.capacity() > kRoomKept) pending_.shrink_to_fit();
}

// `after` ties the records before the gap to the chain again, so that later signatures cover them.
void AuditLog::declare_losses(Outlet& outlet) {
  const std::vector<Loss> losses = std::exchange(outlet.undeclared, {});
  for (const auto& [after, count] : losses) {
    JsonLine line = begin_own("records-lost");
    line.text("detail", "a file took no more, or the agent died while writing").number("count", count);
    link(line.open("after").number("seq", after.seq).text("hash", after.hash.text()).close());
  }
  checkpoint();
  deliver();
  if (!outlet.failure.empty())
    outlet.undeclared.insert(outlet.undeclared.begin(), losses.begin(), losses.end());
}

void AuditLog::attempt(const std::function<void()>& upkeep) {
  try {
    upkeep();
  } catch (const Error& error) {
    upkeep_failure_ = error.what();
  }
}

void AuditLog::flush() {
  if (wants_checkpoint_) checkpoint();
  deliver();
  if (runs_ && !runs_->save()) upkeep_failure_ = "cannot keep a sandbox's sums: " + describe_errno(errno);
  std::string failure;
  for (Outlet& outlet : outlets_) {
    if (outlet.failure.empty() && !outlet.undeclared.empty()) declare_losses(outlet);
    if (outlet.sink.is_full() && upkeep_failure_.empty()) {
      checkpoint();
      deliver();
      attempt([&] { outlet.sink.rotate(); });
      wants_checkpoint_ = true;
    }
    if (!outlet.failure.empty()) failure = outlet.failure;
  }
  if (failure.empty()) failure = upkeep_failure_;
  // Standard error may be the very pipe that has stalled.
  pollfd errors{STDERR_FILENO, POLLOUT};
  if (failure_.empty() && !failure.empty() && ::poll(&errors, 1, 0) > 0) spdlog::warn("{}", failure);
  failure_ = std::move(failure);
}

void AuditLog::tend() {
  upkeep_failure_.clear();
  for (Outlet& outlet : outlets_) attempt([&] { outlet.sink.follow_path(); });
  if (std::chrono::steady_clock::now() - signed_at_ >= kCheckpointInterval) wants_checkpoint_ = true;
  // On a quiet node, nothing else would find out that there is room again.
  const bool failing =
      std::ranges::any_of(outlets_, [](const Outlet& outlet) { return !outlet.failure.empty(); });
  if (failing) link(begin_own("log-retry").text("detail", failure_));
  flush();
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
