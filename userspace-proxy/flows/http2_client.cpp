#include "userspace-proxy/flows/http2_client.hpp"

#include <algorithm>

#include "common/policy/learning.hpp"
#include "userspace-proxy/flows/services.hpp"

namespace postern::proxy {
namespace {

// Beyond limits.streams, so that a client may always give up all that it has open.
constexpr double kSpareBrokenStreams = 1000;
constexpr double kBrokenStreamsPerSecond = 200;
// For requests that were sent before the client heard of the drain.
constexpr std::chrono::seconds kLastCall{2};
constexpr std::chrono::seconds kGoawayLinger{5};

}  // namespace

class Http2Client::Request final : public Http2Stream {
 public:
  explicit Request(Http2Client& client) : Http2Stream(client.session_), client_(client) {}

  void review() {
    if (exchange_) exchange_->review();
  }
  // False if there was no exchange left to record it.
  bool cut(const Fault& fault) {
    if (!exchange_ || exchange_->finished()) return false;
    exchange_->on_abort(fault);
    return true;
  }

  void on_head(Head& reply) override {
    if (!reply.is_interim() || !session().is_backlogged()) send_head(reply);
  }
  void on_abort(const Fault& fault) override {
    aborted_ = true;
    if (fault.reason != Reason::origin_failed) return reset(Http2Code::internal_error);
    // gRPC gives these two a meaning. Most other codes would blame the client, or invite it to send again.
    const auto code = static_cast<Http2Code>(fault.reset_code);
    const bool passed_on = code == Http2Code::cancel || code == Http2Code::enhance_your_calm;
    reset_after_output(passed_on ? code : Http2Code::internal_error);
  }

 private:
  bool read_head(Fields fields) override {
    head_.fields = std::move(fields);
    problem_ = read_http2_request(head_);
    return true;
  }

  bool attend() override;
  void open_exchange() { exchange_.emplace(client_.services().pipeline, client_.destination_, *this); }
  void begin();
  void forward();
  void decline_rest();
  void break_off();

  Http2Client& client_;
  Head head_;
  std::string_view problem_;
  std::optional<Exchange> exchange_;
  std::optional<Timer> linger_;
  bool request_ended_ = false;
  bool aborted_ = false;
};

bool Http2Client::Request::attend() {
  if (news().closed && (!(news().ended && news().end_sent) || client_.session_.is_over())) {
    break_off();
    return false;
  }
  if (!news().has_head) return true;
  if (!exchange_) begin();
  if (!exchange_->finished()) forward();
  if (!exchange_->finished()) return true;
  drop_input();
  if (news().end_sent && !news().ended && !linger_) decline_rest();
  return !news().closed;
}

// RFC 9113, 8.1: the reply is complete, and the rest of the request is not wanted. curl 7.88 loses a reply
// that it reads together with the reset, so the client first gets a while to end the stream itself.
void Http2Client::Request::decline_rest() {
  if (is_grpc(head_)) return reset(Http2Code::no_error);
  linger_.emplace(client_.services().agenda.loop()).start(kGoawayLinger, [this] {
    reset(Http2Code::no_error);
  });
}

void Http2Client::Request::begin() {
  ++client_.heads_;
  open_exchange();
  if (news().too_large) return exchange_->fail({Reason::header_limit, "the header fields are too large"});
  if (!problem_.empty()) return exchange_->fail({Reason::bad_request, std::string(problem_)});
  head_.has_body = !ended_bare() && head_.length != 0U;
  // Many HTTP/1 origins insist on a length for these.
  if (!head_.has_body && usually_has_body(head_.method)) head_.length = 0;
  exchange_->on_head(head_);
  set_sink(&*exchange_);
}

void Http2Client::Request::forward() {
  if (news().too_large) return exchange_->fail({Reason::header_limit, "the trailer fields are too large"});
  serve_sink();
  if (has_regained_room()) exchange_->on_ready();
  if (!news().ended || backlog() > 0 || request_ended_ || exchange_->finished()) return;
  // Trailers, like a body, need an origin to go to.
  if (head_.has_body && has_trailers() && !exchange_->ready()) return;
  request_ended_ = true;
  Fields trailers = head_.has_body ? take_trailers() : Fields();
  exchange_->on_end(trailers);
}

void Http2Client::Request::break_off() {
  Fault fault{Reason::client_gone};
  if (!news().connection_lost && !news().end_sent && !aborted_) {
    client_.count_broken_stream();
    if (news().too_large) {
      fault = {Reason::header_limit, "the header fields are too large"};
    } else if (!news().reset_by_peer) {
      fault = {Reason::bad_request, "the request's fields, length or frames break the rules of HTTP/2"};
    }
  }
  // A request that was withdrawn before it was looked at has had no effect.
  if (!exchange_ && fault.reason != Reason::client_gone) open_exchange();
  cut(fault);
}

Http2Client::Http2Client(Services& services, Destination destination, std::unique_ptr<Link> link)
    : Flow(services),
      destination_(std::move(destination)),
      link_(std::move(link)),
      session_(*this, *link_, services.settings->limits, services.allowance,
               [this] { return std::make_unique<Request>(*this); }),
      head_deadline_(services.agenda.loop()),
      phase_deadline_(services.agenda.loop()) {
  link_->socket().attach(*this);
}

void Http2Client::review() {
  const Settings& settings = *services().settings;
  const ConnectionDecision decision =
      settings.matcher.judge_connection(destination_.host, destination_.dialled.port);
  if (!carries(decision, destination_.protocol)) return cut({Reason::policy_changed});
  session_.set_header_limit(settings.limits.header_bytes);
  for (const auto& stream : session_.streams()) static_cast<Request&>(*stream).review();
}

void Http2Client::record(const Fault& fault) {
  services().recorder.record(destination_.event(Layer::http, Action::inspect, {}, fault));
}

void Http2Client::cut(const Fault& fault) {
  bool recorded = false;
  for (const auto& stream : session_.streams()) recorded |= static_cast<Request&>(*stream).cut(fault);
  if (!recorded) record(fault);
  session_.abandon();
  link_->socket().reset_on_close();
  end();
}

void Http2Client::count_broken_stream() {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> since = now - std::exchange(last_broken_, now);
  recently_broken_ = std::max(0.0, recently_broken_ - since.count() * kBrokenStreamsPerSecond) + 1;
  if (recently_broken_ > services().settings->limits.streams + kSpareBrokenStreams) {
    session_.terminate(Http2Code::enhance_your_calm, {Reason::frame_flood, "too many streams were reset"});
  }
}

bool Http2Client::advance() {
  if (phase_ == Phase::serving && services().draining) leave();
  session_.advance();
  if (session_.is_over()) return wind_down();
  watch_head();
  return true;
}

void Http2Client::watch_head() {
  if (!session_.within_head()) {
    heads_at_deadline_.reset();
    head_deadline_.cancel();
  } else if (std::exchange(heads_at_deadline_, heads_) != heads_) {
    head_deadline_.start(services().settings->handshake_time(), [this] {
      session_.terminate(Http2Code::enhance_your_calm, {Reason::handshake_timeout});
    });
  }
}

void Http2Client::leave() {
  // Not every client retries on a connection that it has only just made, so its first request is awaited.
  if (heads_ > 0) session_.announce_shutdown();
  phase_ = Phase::leaving;
  phase_deadline_.start(kLastCall, [this] { session_.shut_down(); });
}

// Closing with unread input would reset the connection, and could destroy the last replies.
bool Http2Client::wind_down() {
  if (phase_ < Phase::closing) {
    phase_ = Phase::closing;
    phase_deadline_.cancel();
    if (session_.fault().reason != Reason::none) record(session_.fault());
    link_->end_output();
  }
  const bool flushed = link_->flush();
  for (std::string_view input; !(input = link_->input()).empty();) link_->consume(input.size());
  if (phase_ == Phase::closing && (flushed || session_.fault().reason != Reason::none)) {
    phase_ = Phase::lingering;
    phase_deadline_.start(kGoawayLinger, [this] { end(); });
  }
  return link_->ending() == Link::Ending::open && !link_->output_failed();
}

}  // namespace postern::proxy
