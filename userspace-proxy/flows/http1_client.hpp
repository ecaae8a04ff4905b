// The HTTP/1.1 codec towards the sandbox: one connection, whose requests are taken one at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "userspace-proxy/codec/http1_reader.hpp"
#include "userspace-proxy/codec/http1_writer.hpp"
#include "userspace-proxy/flows/flow.hpp"
#include "userspace-proxy/io/link.hpp"
#include "userspace-proxy/pipeline/exchange.hpp"

namespace postern::proxy {

class Http1Client final : public Flow, private Stream {
 public:
  // Any handshake must be complete.
  Http1Client(Services& services, Destination destination, std::unique_ptr<Link> link);

  void review() override;

 private:
  enum class Phase : std::uint8_t {
    serving,
    closing,    // the last reply is complete, and is being sent
    breaking,   // so is what came of a reply that failed
    lingering,  // closing with unread input would reset the connection, and could destroy that reply
  };

  bool advance() override;
  void cut(const Fault& fault) override;

  void on_head(Head& reply) override;
  void on_body(std::string_view bytes) override;
  void on_end(Fields& trailers) override;
  void on_abort(const Fault& fault) override;
  bool ready() const override { return !link_->congested(); }
  void on_ready() override { schedule(); }

  bool serve();
  bool read_piece();
  bool on_silence();
  void give_up();
  void watch_half_closed();
  void begin_exchange();
  void end_exchange();
  void refuse(const Fault& fault);
  void start_closing();
  bool wind_down();
  void await_deadline();

  Destination destination_;
  std::unique_ptr<Link> link_;
  Http1Reader reader_{Http1Reader::Side::client};
  Http1Writer writer_;
  Timer deadline_;
  std::optional<Exchange> exchange_;
  Phase phase_ = Phase::serving;
  bool has_deadline_ = false;
  bool has_served_ = false;
  bool request_ended_ = true;
  bool reply_begun_ = false;
  bool keep_alive_ = false;
  bool half_closed_ = false;
  bool switched_ = false;  // to another protocol
};

}  // namespace postern::proxy
