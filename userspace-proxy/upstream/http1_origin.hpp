// The HTTP/1.1 codec towards an origin: one connection, which carries one exchange at a time.
#pragma once

#include <memory>

#include "userspace-proxy/http/http1_reader.hpp"
#include "userspace-proxy/http/http1_writer.hpp"
#include "userspace-proxy/http/stream.hpp"
#include "userspace-proxy/io/link.hpp"

namespace postern::proxy {

struct Services;

class Http1Origin final : public Task, public Stream {
 public:
  Http1Origin(Services& services, std::unique_ptr<Link> link);

  void lend_to(Borrower& borrower) { borrower_ = &borrower; }
  bool is_lent() const { return borrower_ != nullptr; }
  bool is_closed() const { return !link_; }
  // Whether an idle connection can carry a request. With `probe`, it asks the kernel once more.
  bool is_usable(bool probe);
  // Ends a connection that is not lent.
  void close();

  void on_head(Head& request) override;
  void on_body(std::string_view bytes) override;
  void on_end(Fields& trailers) override;
  void on_abort(const Fault& fault) override;
  bool ready() const override { return !link_->congested(); }
  void on_ready() override { schedule(); }

 private:
  void run() override;
  void read_reply();
  void deliver(const Http1Reader::Piece& piece);
  void end_reply();
  void fail(std::string_view detail);
  void rest();

  Services& services_;
  std::unique_ptr<Link> link_;
  Http1Reader reader_{Http1Reader::Side::origin};
  Http1Writer writer_;
  Borrower* borrower_ = nullptr;
  bool request_ended_ = false;
  bool reply_begun_ = false;
  bool reply_ended_ = false;
  bool reusable_ = false;
};

}  // namespace postern::proxy
