#include "userspace-proxy/flows/http1_client.hpp"

#include "common/policy/learning.hpp"
#include "userspace-proxy/flows/http2_client.hpp"
#include "userspace-proxy/flows/services.hpp"

namespace postern::proxy {
namespace {

using Kind = Http1Reader::Piece::Kind;

// A client does not retry on a connection that it has only just made, so a drain waits for its first request.
constexpr std::chrono::seconds kFirstRequestGrace{2};
constexpr std::chrono::seconds kLingerTime{5};
// A client that has closed only its output looks like one that has gone, until something is sent to it.
constexpr std::chrono::seconds kHalfCloseTime{5};
constexpr std::string_view kHttp2Preface = "PRI * HTTP/2.0\r\n";

}  // namespace

Http1Client::Http1Client(Services& services, Destination destination, std::unique_ptr<Link> link)
    : Flow(services),
      destination_(std::move(destination)),
      link_(std::move(link)),
      writer_([this](std::string_view bytes) { link_->write(bytes); }),
      deadline_(services.agenda.loop()) {
  link_->socket().attach(*this);
}

void Http1Client::review() {
  const ConnectionDecision decision =
      services().settings->matcher.judge_connection(destination_.host, destination_.dialled.port);
  if (!carries(decision, destination_.protocol)) return cut({Reason::policy_changed});
  if (exchange_) exchange_->review();
}

void Http1Client::cut(const Fault& fault) {
  if (exchange_ && !exchange_->finished()) {
    exchange_->on_abort(fault);
  } else {
    services().recorder.record(destination_.event(Layer::http, Action::inspect, {}, fault));
  }
  link_->socket().reset_on_close();
  end();
}

void Http1Client::on_head(Head& reply) {
  // After an early reply there is no telling whether the client will send the rest of its body, or whether
  // the origin will take the rest of a held one.
  const bool early = (!request_ended_ && reader_.head().has_body) || exchange_->sends_held_body();
  if (!reply.is_interim() && (early || services().draining)) keep_alive_ = false;
  reply_begun_ = !reply.is_interim();
  // HTTP/2 ends such a reply with its head.
  if (reply_begun_ && !reply.has_body && !reply.length && reply.status != 204 && reply.status != 304 &&
      reader_.head().method != "HEAD") {
    reply.length = 0;
  }
  keep_alive_ = writer_.write_reply(reply, reader_.is_http11(), keep_alive_);
  if (reply.switches_protocols()) {
    switched_ = true;
    request_ended_ = false;
    reader_.switch_protocols();
  }
  schedule();
}

void Http1Client::on_body(std::string_view bytes) {
  writer_.write_body(bytes);
  schedule();
}

void Http1Client::on_end(Fields& trailers) {
  switched_ ? link_->end_output() : writer_.write_end(trailers);
  schedule();
}

void Http1Client::on_abort(const Fault& fault) {
  if (fault.reason == Reason::origin_failed) {
    phase_ = Phase::breaking;
    return schedule();
  }
  link_->socket().reset_on_close();
  end();
}

bool Http1Client::advance() {
  const bool was_congested = link_->congested();
  if (was_congested) link_->flush();
  while (phase_ == Phase::serving && !ended() && serve()) {
  }
  if (ended()) return false;
  // A session ticket can share a packet with the reply. Before the request is whole it must not wait, since
  // the client may be holding the rest back until its last bytes are acknowledged.
  const bool awaits_reply = phase_ == Phase::serving && exchange_ && request_ended_;
  if (awaits_reply && !was_congested && link_->holds_only_tickets()) return true;
  const bool held_back = was_congested || link_->congested();
  const bool flushed = link_->flush();
  if (link_->output_failed()) {
    if (exchange_) exchange_->on_abort({Reason::client_gone});
    return false;
  }
  if (phase_ != Phase::serving) return !flushed || wind_down();
  if (held_back && !link_->congested()) {
    if (exchange_) exchange_->on_ready();
    if (!exchange_) schedule();
  }
  return true;
}

// True if there may be more to do.
bool Http1Client::serve() {
  if (!exchange_) return !link_->congested() && read_piece();
  if (exchange_->finished()) {
    end_exchange();
    return true;
  }
  if (!request_ended_) return exchange_->ready() && read_piece();
  // A client may leave once it has an early reply. That must not cut its body short.
  if (reply_begun_ && exchange_->sends_held_body()) return false;
  // A pipelined request waits its turn, and so do bytes sent ahead of a 101.
  return !switched_ && !half_closed_ && link_->input().empty() && on_silence();
}

bool Http1Client::read_piece() {
  const std::string_view input = link_->input();
  if (!has_served_ && !link_->tls() && !reader_.within_head() && input.starts_with(kHttp2Preface)) {
    services().flows.add(
        std::make_unique<Http2Client>(services(), std::move(destination_), std::move(link_)));
    end();
    return false;
  }
  const auto piece = reader_.next(input, services().settings->limits.header_bytes);
  if (piece.kind == Kind::none && input.empty()) return on_silence();
  if (piece.kind == Kind::body) exchange_->on_body(piece.body);
  link_->consume(piece.consumed);

  if (piece.kind == Kind::head) {
    begin_exchange();
    keep_alive_ = reader_.keep_alive();
    exchange_->on_head(reader_.head());
  }
  // The end is taken with the last piece, so that it never waits for the origin to be ready.
  if (piece.kind == Kind::end || reader_.take_end()) {
    request_ended_ = true;
    exchange_->on_end(reader_.trailers());
  }
  if (piece.kind == Kind::error) {
    refuse({piece.too_large ? Reason::header_limit : Reason::bad_request, std::string(piece.problem)});
  }
  return true;
}

bool Http1Client::on_silence() {
  if (link_->ending() == Link::Ending::open) {
    if (!exchange_) await_deadline();
    return false;
  }
  if (switched_ && link_->was_closed()) {
    request_ended_ = true;
    exchange_->on_end(reader_.trailers());
    return true;
  }
  if (exchange_ && request_ended_ && !reply_begun_ && link_->ending() == Link::Ending::clean) {
    half_closed_ = true;
    watch_half_closed();
    return false;
  }
  if (!exchange_ && reader_.within_head()) begin_exchange();
  exchange_ ? give_up() : start_closing();
  return false;
}

void Http1Client::give_up() {
  exchange_->on_abort({Reason::client_gone});
  link_->socket().reset_on_close();
  end();
}

void Http1Client::watch_half_closed() {
  deadline_.start(kHalfCloseTime, [this] {
    if (ended() || !exchange_ || exchange_->finished()) return;
    reply_begun_ && link_->socket().take_error() == 0 ? watch_half_closed() : give_up();
  });
}

// For a connection with no exchange and no input.
void Http1Client::await_deadline() {
  if (reader_.within_head()) {
    if (std::exchange(has_deadline_, true)) return;
    deadline_.start(services().settings->handshake_time(), [this] {
      if (!ended() && phase_ == Phase::serving) refuse({Reason::handshake_timeout});
    });
  } else if (services().draining && has_served_) {
    start_closing();
  } else if (services().draining) {
    deadline_.start(kFirstRequestGrace, [this] {
      has_served_ = true;
      schedule();
    });
  }
}

void Http1Client::begin_exchange() {
  deadline_.cancel();
  has_deadline_ = false;
  has_served_ = true;
  request_ended_ = reply_begun_ = false;
  exchange_.emplace(services().pipeline, destination_, static_cast<Stream&>(*this));
}

void Http1Client::end_exchange() {
  exchange_.reset();
  if (!keep_alive_ || !request_ended_) return start_closing();
  reader_.rest();
}

void Http1Client::refuse(const Fault& fault) {
  if (!exchange_) begin_exchange();
  keep_alive_ = false;
  exchange_->fail(fault);
}

void Http1Client::start_closing() {
  phase_ = Phase::closing;
  link_->end_output();
}

// All output has been sent. False once the socket can be closed.
bool Http1Client::wind_down() {
  // In a tunnel, the lack of close_notify says as much, and lets the last frames arrive.
  if (phase_ == Phase::breaking && writer_.ends_with_connection() && !(switched_ && link_->tls())) {
    link_->socket().reset_on_close();
    return false;
  }
  if (phase_ != Phase::lingering) {
    // A connection that was idle has no reply at stake.
    if (request_ended_ && keep_alive_ && phase_ == Phase::closing && link_->input().empty()) return false;
    phase_ = Phase::lingering;
    link_->socket().end_output();
    deadline_.start(kLingerTime, [this] { end(); });
  }
  for (std::string_view input; !(input = link_->input()).empty();) link_->consume(input.size());
  return link_->ending() == Link::Ending::open;
}

}  // namespace postern::proxy
