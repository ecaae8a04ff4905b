#include "agent/manager/audit/outlet.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace postern {
namespace {

// std::count() would look at each byte in turn.
std::uint64_t count_lines(std::string_view lines) {
  std::uint64_t count = 0;
  for (std::size_t end = 0; (end = lines.find('\n', end)) != std::string_view::npos; ++end) ++count;
  return count;
}

}  // namespace

void Outlet::resume(const Chain& chain, std::size_t place) {
  const Chain::Reader& reader = chain.readers.at(place);
  has_ = reader.in_use != 0 ? reader.has : chain.head;
  if (has_.seq < chain.head.seq) sink_.assume_torn();
  for (const ChainLoss& loss : chain.undeclared.at(place)) {
    if (reader.in_use != 0 && loss.count != 0) losses_.push_back({loss});
  }
}

void Outlet::keep_in(Chain& chain, std::size_t place) const {
  chain.readers.at(place) = {has_, 1};
  chain.undeclared.at(place) = {};
  std::ranges::copy(losses_, chain.undeclared.at(place).begin());
}

void Outlet::offer(std::uint64_t first, std::string_view lines) {
  const bool stalled = !backlog_.empty();
  drain({});
  if (lines.empty()) return;
  if (backlog_bytes_ >= AuditSink::kMaxBacklog) return drop(first, lines, ENOBUFS);
  if (sink_.was_emptied()) has_ = {}, losses_.clear();
  failure_.clear();
  backlog_.push_back({first, std::string(lines)});
  backlog_bytes_ += lines.size();
  drain(std::chrono::milliseconds(stalled ? 0 : 100));
}

bool Outlet::write_between(std::string_view lines) {
  if (!lines.empty()) backlog_.push_back({0, std::string(lines)});
  backlog_bytes_ += lines.size();
  errno = drain({}) ? std::exchange(other_error_, 0) : EAGAIN;
  return errno == 0;
}

bool Outlet::drain(std::chrono::milliseconds timeout) {
  for (; !backlog_.empty(); backlog_.pop_front()) {
    Batch& batch = backlog_.front();
    const std::string_view rest = std::string_view(batch.lines).substr(batch.written);
    const std::size_t taken = batch.written > 0 || sink_.begin_line(timeout) ? sink_.write(rest, timeout) : 0;
    const int error = taken == rest.size() ? 0 : errno;
    const bool failed = taken < rest.size() && error != EAGAIN;
    batch.written += taken;
    backlog_bytes_ -= failed ? rest.size() : taken;
    // A line that lacks only its end gets that with the next write.
    if (batch.next_seq != 0) arrive(batch, batch.written + (failed ? 1 : 0));
    if (error == EAGAIN) return false;
    if (failed && batch.next_seq == 0) other_error_ = error;
    if (failed && batch.next_seq != 0)
      drop(batch.next_seq, std::string_view(batch.lines).substr(batch.arrived), error);
  }
  return true;
}

// A loss is known once a later record has arrived. Until then it is all that follows `has_`.
void Outlet::arrive(Batch& batch, std::size_t end) {
  std::string_view lines = std::string_view(batch.lines).substr(0, end).substr(batch.arrived);
  lines = lines.substr(0, lines.rfind('\n') + 1);
  if (lines.empty()) return;
  if (has_.seq + 1 < batch.next_seq) {
    if (losses_.size() < Chain::kMaxLosses) losses_.push_back({{has_}});
    losses_.back().count = batch.next_seq - 1 - losses_.back().after.seq;
    losses_.back().declared_at = 0;
  }
  batch.arrived += lines.size();
  batch.next_seq += count_lines(lines);
  lines.remove_suffix(1);
  has_ = {batch.next_seq - 1, Digest::of(lines.substr(lines.rfind('\n') + 1))};
  std::erase_if(losses_,
                [&](const Loss& loss) { return loss.declared_at != 0 && loss.declared_at <= has_.seq; });
}

void Outlet::drop(std::uint64_t first, std::string_view lines, int error) {
  const std::uint64_t count = count_lines(lines);
  records_lost_ += count;
  failure_ = "cannot write the audit log: " + describe_errno(error);
  for (Loss& loss : losses_) {
    if (loss.declared_at >= first && loss.declared_at < first + count) loss.declared_at = 0;
  }
}

std::vector<ChainLoss> Outlet::undeclared() const {
  std::vector<ChainLoss> found;
  for (const Loss& loss : losses_) {
    if (loss.declared_at == 0) found.push_back({loss.after, loss.count});
  }
  return found;
}

void Outlet::await_declaration(std::uint64_t seq) {
  for (Loss& loss : losses_) {
    if (loss.declared_at == 0) loss.declared_at = seq;
  }
}

}  // namespace postern
