#include "userspace-proxy/upstream/http2_origin.hpp"

#include <algorithm>

#include "userspace-proxy/process/memory_reserve.hpp"
#include "userspace-proxy/upstream/network.hpp"
#include "userspace-proxy/upstream/origin_alert.hpp"

namespace postern::proxy {

class Http2Origin::Request final : public Http2Stream {
 public:
  Request(Http2Origin& origin, Borrower& borrower)
      : Http2Stream(origin.session_),
        origin_(origin),
        borrower_(&borrower),
        sent_before_(origin.link_->socket().bytes_sent()) {}

  void on_head(Head& request) override {
    to_head_request_ = request.method == "HEAD";
    send_head(request);
  }
  void on_end(Fields& trailers) override {
    Http2Stream::on_end(trailers);
    request_ended_ = true;
    if (reply_ended_) let_go();
  }
  void on_abort(const Fault&) override {
    reset(Http2Code::cancel);
    aborted_ = true;
    let_go();
  }

  void fail(const Fault& fault) {
    Borrower* borrower = borrower_;
    on_abort(fault);
    drop_input();
    if (borrower != nullptr) borrower->on_abort(fault);
  }

 private:
  bool read_head(Fields fields) override;
  bool attend() override;
  void begin_reply();
  void end_reply();
  void report_loss();
  void let_go() {
    borrower_ = nullptr;
    set_sink(nullptr);
    mark();
  }

  Http2Origin& origin_;
  Borrower* borrower_;
  std::uint64_t sent_before_;  // on the connection
  Head head_;
  std::string_view problem_;
  bool to_head_request_ = false;
  bool request_ended_ = false;
  bool heard_ = false;
  bool reply_begun_ = false;
  bool reply_ended_ = false;
  bool aborted_ = false;
};

bool Http2Origin::Request::read_head(Fields fields) {
  heard_ = true;
  head_ = {.fields = std::move(fields)};
  problem_ = read_http2_reply(head_);
  if (!problem_.empty() || !head_.is_interim()) return true;
  // No window holds interim replies back, so a client that is behind goes without.
  if (borrower_ != nullptr && borrower_->ready()) borrower_->on_head(head_);
  return false;
}

bool Http2Origin::Request::attend() {
  if (news().too_large) fail({Reason::origin_failed, "the header fields are too large"});
  if (!problem_.empty()) fail({Reason::origin_failed, std::string(problem_)});
  if (borrower_ != nullptr && news().has_head && !reply_begun_) begin_reply();
  serve_sink();
  if (borrower_ != nullptr && backlog() == 0 && news().ended && !reply_ended_) end_reply();
  if (borrower_ != nullptr && backlog() == 0 && news().closed && (!reply_ended_ || !news().end_sent))
    report_loss();
  if (aborted_) return false;
  if (borrower_ != nullptr && has_regained_room()) borrower_->on_ready();
  return borrower_ != nullptr || !news().closed;
}

void Http2Origin::Request::begin_reply() {
  reply_begun_ = true;
  const bool may_have_body = !to_head_request_ && head_.status != 204 && head_.status != 304;
  head_.has_body = may_have_body && !ended_bare();
  set_sink(borrower_);
  borrower_->on_head(head_);
}

void Http2Origin::Request::end_reply() {
  reply_ended_ = true;
  Borrower& borrower = *borrower_;
  if (request_ended_) {
    borrower_ = nullptr;
    set_sink(nullptr);
  }
  Fields trailers = take_trailers();
  borrower.on_end(trailers);
}

void Http2Origin::Request::report_loss() {
  const News& last = news();
  Fault fault{.reason = Reason::origin_failed};
  if (last.connection_lost) {
    const std::string& breach = origin_.session_.fault().detail;
    fault.detail = breach.empty() ? "the origin closed the connection before the end of its reply" : breach;
    fault = alert_from_origin(*origin_.link_).value_or(fault);
  } else if (last.reset_by_peer || last.code == Http2Code::refused_stream) {
    fault.reset_code = static_cast<std::uint32_t>(last.code);
    fault.detail = "the origin reset the stream with code " + std::to_string(fault.reset_code);
  } else {
    fault.detail = "the reply's fields, length or frames break the rules of HTTP/2";
  }
  if (heard_) return fail(fault);

  Borrower& borrower = *borrower_;
  on_abort(fault);
  if (last.connection_lost) {
    const bool unsent = origin_.link_->ended_before(sent_before_);
    return unsent ? borrower.on_unprocessed(fault) : borrower.on_unanswered(fault);
  }
  if (last.code != Http2Code::refused_stream && last.code != Http2Code::http_1_1_required)
    return borrower.on_abort(fault);
  // nghttp2 also reports the streams that a GOAWAY has left out as refused.
  if (last.code == Http2Code::http_1_1_required) origin_.network_.origins.fall_back_to_http1(origin_);
  origin_.retire();
  borrower.on_unprocessed(fault);
}

Http2Origin::Http2Origin(Network& network, std::unique_ptr<Link> link)
    : OriginConnection(network.agenda),
      network_(network),
      link_(std::move(link)),
      session_(*this, *link_, network.settings->limits, network.allowance),
      settings_deadline_(network.agenda.loop()) {
  link_->socket().attach(*this);
  settings_deadline_.start(network.settings->handshake_time(), [this] {
    session_.terminate(Http2Code::protocol_error,
                       {Reason::origin_failed, "the origin sent no HTTP/2 settings in time"});
  });
  schedule();
}

bool Http2Origin::has_room(bool probe) {
  if (retired_ || !session_.has_room()) return false;
  if (!probe || !is_idle()) return true;
  link_->socket().expect_input();
  session_.advance();
  if (!session_.takes_requests()) schedule();
  return session_.has_room();
}

Stream& Http2Origin::lend_to(Borrower& borrower) {
  session_.set_header_limit(network_.settings->limits.header_bytes);
  return session_.add(std::make_unique<Request>(*this, borrower));
}

void Http2Origin::retire() {
  retired_ = true;
  schedule();
}

void Http2Origin::cut() {
  was_cut_ = true;
  link_->socket().reset_on_close();
  session_.abandon();
}

void Http2Origin::shed_largest_backlog() {
  const auto& streams = session_.streams();
  const auto largest = std::ranges::max_element(streams, {}, [](const auto& one) { return one->backlog(); });
  if (largest != streams.end()) static_cast<Request&>(**largest).fail({Reason::memory_limit});
}

void Http2Origin::run() {
  session_.advance();
  // A backlog grows while no flow of the sandbox's moves.
  if (memory_is_short()) shed_largest_backlog();
  if (settling_ && !is_settling()) {
    settling_ = false;
    settings_deadline_.cancel();
    network_.origins.wake(*this);
  }
  if (!is_idle() || (!retired_ && session_.takes_requests())) return;
  if (!was_cut_) {
    session_.terminate(Http2Code::no_error, {});
    link_->write_close_notify();
    link_->flush();
  }
  network_.origins.discard(*this);
}

}  // namespace postern::proxy
