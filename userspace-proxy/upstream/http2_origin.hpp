// The HTTP/2 codec towards an origin: one connection, which carries many exchanges at a time.
#pragma once

#include <memory>

#include "userspace-proxy/codec/http2_session.hpp"
#include "userspace-proxy/upstream/origin_connection.hpp"

namespace postern::proxy {

struct Network;

class Http2Origin final : public OriginConnection {
 public:
  Http2Origin(Network& network, std::unique_ptr<Link> link);

  bool has_room(bool probe) override;
  bool is_settling() const override { return !session_.has_settings() && !session_.is_over() && !retired_; }
  bool is_idle() const override { return session_.streams().empty(); }
  Stream& lend_to(Borrower& borrower) override;
  void retire() override;
  void cut() override;

 private:
  class Request;

  void run() override;
  void shed_largest_backlog();

  Network& network_;
  std::unique_ptr<Link> link_;
  Http2Session session_;
  Timer settings_deadline_;
  bool settling_ = true;
  bool retired_ = false;
  bool was_cut_ = false;
};

}  // namespace postern::proxy
