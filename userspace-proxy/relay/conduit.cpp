#include "userspace-proxy/relay/conduit.hpp"

namespace postern::proxy {

using Outcome = Transfer::Outcome;

std::size_t Conduit::move(Socket& source, Socket& sink, const UploadBudget& budget) {
  std::size_t moved = 0;
  while (state_ == State::flowing && (piped_ > 0 || !copied_.empty() || fill(source, sink))) {
    if (!budget.spend(std::exchange(unpaid_, 0))) {
      state_ = State::over_budget;
      break;
    }
    const Transfer transfer = empty_into(sink);
    moved += transfer.bytes;
    if (transfer.outcome == Outcome::failed) state_ = State::sink_failed;
    if (transfer.outcome != Outcome::moved) break;
  }
  if (pipe_ && piped_ == 0) pipes_.give_back(*std::exchange(pipe_, std::nullopt));
  return moved;
}

bool Conduit::fill(Socket& source, Socket& sink) {
  if (!source.may_read()) return false;
  if (!pipe_ && sink.writes_bursts()) pipe_ = pipes_.borrow();
  Transfer transfer = pipe_ ? source.splice_to(pipe_->inlet.get(), kPipeBytes) : Transfer{};
  piped_ = transfer.bytes;
  if (transfer.outcome == Outcome::blocked) {
    transfer = source.receive(copied_.prepare(kRecordBytes));
    copied_.commit(transfer.bytes);
  }
  unpaid_ = transfer.bytes;
  if (transfer.outcome == Outcome::failed) state_ = State::source_failed;
  if (transfer.outcome == Outcome::ended) {
    state_ = State::ended;
    sink.end_output();
  }
  return transfer.outcome == Outcome::moved;
}

Transfer Conduit::empty_into(Socket& sink) {
  if (piped_ > 0) {
    const Transfer transfer = sink.splice_from(pipe_->outlet.get(), piped_);
    piped_ -= transfer.bytes;
    return transfer;
  }
  const Transfer transfer = sink.send(copied_.view());
  copied_.consume(transfer.bytes);
  return transfer;
}

}  // namespace postern::proxy
