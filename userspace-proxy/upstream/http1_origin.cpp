#include "userspace-proxy/upstream/http1_origin.hpp"

#include "userspace-proxy/upstream/network.hpp"
#include "userspace-proxy/upstream/origin_alert.hpp"

namespace postern::proxy {
namespace {

using Kind = Http1Reader::Piece::Kind;

// An origin that ignores such a body would read it as the next request, which nobody has judged.
bool body_may_be_ignored(const Head& request) {
  return request.has_body && !usually_has_body(request.method);
}

}  // namespace

Http1Origin::Http1Origin(Network& network, std::unique_ptr<Link> link)
    : OriginConnection(network.agenda),
      network_(network),
      link_(std::move(link)),
      writer_([this](std::string_view bytes) { link_->write(bytes); }) {
  link_->socket().attach(*this);
}

Stream& Http1Origin::lend_to(Borrower& borrower) {
  borrower_ = &borrower;
  if (reply_ended_) sent_before_ = link_->socket().bytes_sent();
  return *this;
}

void Http1Origin::retire() {
  retired_ = true;
  schedule();
}

bool Http1Origin::has_room(bool probe) {
  if (retired_) return false;
  if (probe && trusted_until_ && Clock::now() > *trusted_until_) close();
  if (link_ && probe) link_->socket().expect_input();
  if (link_ && (!link_->input().empty() || link_->ending() != Link::Ending::open)) close();
  return link_ != nullptr;
}

void Http1Origin::close() {
  if (link_) {
    link_->write_close_notify();
    link_->flush();
    link_.reset();
  }
  schedule();
}

void Http1Origin::on_head(Head& request) {
  request_ended_ = reply_begun_ = reply_ended_ = false;
  reusable_ = !body_may_be_ignored(request);
  reader_.expect_reply_to(request.method, !request.upgrade.empty());
  writer_.write_request(request, reusable_);
  schedule();
}

void Http1Origin::on_body(std::string_view bytes) {
  switched_ ? link_->write(bytes) : writer_.write_body(bytes);
  schedule();
}

void Http1Origin::on_end(Fields& trailers) {
  switched_ ? link_->end_output() : writer_.write_end(trailers);
  request_ended_ = true;
  if (reply_ended_) borrower_ = nullptr;
  schedule();
}

void Http1Origin::on_abort(const Fault&) {
  borrower_ = nullptr;
  if (link_) link_->socket().reset_on_close();
  link_.reset();
  schedule();
}

void Http1Origin::run() {
  if (link_) {
    const bool was_congested = link_->congested();
    link_->flush();
    if (is_lent() && was_congested && !link_->congested()) borrower_->on_ready();
    read_reply();
  }
  if (link_ && !is_lent()) rest();
  if (!link_) network_.origins.discard(*this);
}

void Http1Origin::rest() {
  if ((!reusable_ || retired_) && link_->flush()) return close();
  // The last bytes of a tunnel go to an origin that has ended its own output.
  if (!switched_) has_room(false);
}

void Http1Origin::read_reply() {
  while (is_lent() && (reply_ended_ || borrower_->ready())) {
    const std::string_view input = link_->input();
    const Link::Ending ending = link_->ending();
    if (reply_ended_) {
      if (switched_ ? link_->output_failed() : !input.empty() || ending != Link::Ending::open)
        fail("the origin did not take the whole request");
      return;
    }
    reply_begun_ = reply_begun_ || !input.empty();
    const auto piece = reader_.next(input, network_.settings->limits.header_bytes);
    if (piece.kind == Kind::none && input.empty()) {
      if (ending == Link::Ending::open) return;
      if (ending == Link::Ending::clean && reader_.ends_with_connection()) {
        end_reply();
        continue;
      }
      return fail(reply_begun_ ? "the origin closed the connection in the middle of its reply"
                               : "the origin closed the connection without a reply");
    }
    // The body is a view of the input, so that must stay until it has been handed on.
    if (piece.kind == Kind::body) borrower_->on_body(piece.body);
    if (!link_) return;
    link_->consume(piece.consumed);
    deliver(piece);
    if (is_lent() && reader_.take_end()) end_reply();
  }
}

void Http1Origin::deliver(const Http1Reader::Piece& piece) {
  if (piece.kind == Kind::head) {
    // An origin that answers early may never read the rest of the body as a body.
    if (!reader_.head().is_interim()) reusable_ = reusable_ && reader_.keep_alive() && request_ended_;
    switched_ = reader_.head().switches_protocols();
    if (switched_) request_ended_ = false;
    borrower_->on_head(reader_.head());
  } else if (piece.kind == Kind::end) {
    end_reply();
  } else if (piece.kind == Kind::error) {
    fail(piece.problem);
  }
}

void Http1Origin::end_reply() {
  reply_ended_ = true;
  Borrower& borrower = *borrower_;
  if (request_ended_) borrower_ = nullptr;
  borrower.on_end(reader_.trailers());
  reader_.rest();
  reusable_ = reusable_ && !retired_ && link_ && link_->flush() && !link_->output_failed() &&
              network_.origins.park(*this);
  // A request that cannot be sent twice stays clear of the moment at which the origin says it will close.
  const std::chrono::milliseconds kept = std::chrono::seconds(reader_.idle_seconds());
  if (kept.count() > 0) trusted_until_ = Clock::now() + std::max(kept / 2, kept - std::chrono::seconds(1));
  if (kept.count() == 0) trusted_until_.reset();
}

void Http1Origin::fail(std::string_view detail) {
  const Fault fault = alert_from_origin(*link_).value_or(Fault{Reason::origin_failed, std::string(detail)});
  Borrower& borrower = *borrower_;
  const bool unsent = !reply_begun_ && sent_before_ && link_->ended_before(*sent_before_);
  on_abort(fault);
  if (reply_begun_) {
    borrower.on_abort(fault);
  } else if (unsent) {
    borrower.on_unprocessed(fault);
  } else {
    borrower.on_unanswered(fault);
  }
}

}  // namespace postern::proxy
