#include "userspace-proxy/io/tunnel_socket.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

namespace postern::proxy {
namespace {

using Outcome = Transfer::Outcome;

// Bytes count as sent only once the kernel has them, so that closing loses none. Until then the caller
// offers them again, as it would to any socket.
class TunnelSocket final : public Socket {
 public:
  explicit TunnelSocket(std::unique_ptr<Link> carrier) : carrier_(std::move(carrier)) {}

  void attach(Task& task) override { carrier_->socket().attach(task); }
  bool may_read() override { return true; }
  bool may_write() override { return carrier_->flush(); }
  void expect_input() override { carrier_->socket().expect_input(); }
  void expect_congestion() override { carrier_->socket().expect_congestion(); }
  bool reads_bursts() const override { return carrier_->socket().reads_bursts(); }
  bool writes_bursts() const override { return carrier_->socket().writes_bursts(); }

  Transfer peek(std::span<char> target) override {
    // Whoever has ended its output only reads from then on.
    if (ending_output_) carrier_->flush();
    const std::string_view input = carrier_->input();
    if (!input.empty()) return {Outcome::moved, input.copy(target.data(), target.size())};
    if (carrier_->ending() == Link::Ending::open) return {};
    return {has_ended() ? Outcome::ended : Outcome::failed};
  }

  Transfer receive(std::span<char> target) override {
    const Transfer transfer = peek(target);
    carrier_->consume(transfer.bytes);
    return transfer;
  }

  Transfer send(std::string_view bytes) override {
    std::size_t sent = 0;
    while (sent < bytes.size()) {
      if (unreported_ == 0) take(bytes.substr(sent, kBurstBytes));
      const Transfer transfer = report();
      sent += transfer.bytes;
      if (transfer.outcome != Outcome::moved) return {transfer.outcome, sent};
    }
    return {Outcome::moved, sent};
  }

  Transfer splice_to(int, std::size_t) override { return {}; }

  Transfer splice_from(int pipe, std::size_t size) override {
    if (unreported_ == 0) {
      std::array<char, kRecordBytes> bytes;
      const ssize_t result = ::read(pipe, bytes.data(), std::min(size, bytes.size()));
      if (result <= 0) return {Outcome::failed};
      take({bytes.data(), static_cast<std::size_t>(result)});
    }
    return report();
  }

  void end_output() override {
    ending_output_ = true;
    carrier_->end_output();
    carrier_->flush();
  }
  void reset_on_close() const override { carrier_->socket().reset_on_close(); }
  bool set_option(int level, int name, int value) const override {
    return carrier_->socket().set_option(level, name, value);
  }
  int take_error() override { return carrier_->socket().take_error(); }
  bool has_ended() const override { return carrier_->was_closed(); }
  std::uint64_t bytes_sent() const override { return carrier_->socket().bytes_sent(); }
  std::uint64_t bytes_acknowledged() const override { return carrier_->socket().bytes_acknowledged(); }

 private:
  void take(std::string_view bytes) {
    carrier_->write(bytes);
    unreported_ = bytes.size();
  }

  Transfer report() {
    const bool flushed = carrier_->flush();
    if (carrier_->output_failed()) return {Outcome::failed};
    return flushed ? Transfer{Outcome::moved, std::exchange(unreported_, 0)} : Transfer{};
  }

  std::unique_ptr<Link> carrier_;
  std::size_t unreported_ = 0;
  bool ending_output_ = false;
};

}  // namespace

std::unique_ptr<Socket> socket_within(std::unique_ptr<Link> carrier) {
  return std::make_unique<TunnelSocket>(std::move(carrier));
}

}  // namespace postern::proxy
