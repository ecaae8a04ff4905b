// The HTTP/1.1 codec towards an origin: one connection, which carries one exchange at a time.
#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "userspace-proxy/codec/http1_reader.hpp"
#include "userspace-proxy/codec/http1_writer.hpp"
#include "userspace-proxy/io/link.hpp"
#include "userspace-proxy/upstream/origin_connection.hpp"

namespace postern::proxy {

struct Network;

class Http1Origin final : public OriginConnection, public Stream {
 public:
  Http1Origin(Network& network, std::unique_ptr<Link> link);

  bool has_room(bool probe) override;
  bool is_settling() const override { return false; }
  bool is_idle() const override { return !is_lent(); }
  Stream& lend_to(Borrower& borrower) override;
  void retire() override;
  void cut() override { on_abort({}); }

  void on_head(Head& request) override;
  void on_body(std::string_view bytes) override;
  void on_end(Fields& trailers) override;
  void on_abort(const Fault& fault) override;
  bool ready() const override { return !link_->congested(); }
  void on_ready() override { schedule(); }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_lent() const { return borrower_ != nullptr; }
  void close();
  void run() override;
  void read_reply();
  void deliver(const Http1Reader::Piece& piece);
  void end_reply();
  void fail(std::string_view detail);
  void rest();

  Network& network_;
  std::unique_ptr<Link> link_;
  Http1Reader reader_{Http1Reader::Side::origin};
  Http1Writer writer_;
  Borrower* borrower_ = nullptr;
  std::optional<std::uint64_t> sent_before_;  // this request, on a connection that has carried another
  std::optional<Clock::time_point> trusted_until_;
  bool request_ended_ = false;
  bool reply_begun_ = false;
  bool reply_ended_ = false;
  bool reusable_ = false;
  bool retired_ = false;
  bool switched_ = false;  // to another protocol
};

}  // namespace postern::proxy
