#include "userspace-proxy/pipeline/exchange.hpp"

#include <utility>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/http/routing.hpp"
#include "userspace-proxy/pipeline/refusal.hpp"
#include "userspace-proxy/pipeline/request_notes.hpp"
#include "userspace-proxy/pipeline/request_rules.hpp"

namespace postern::proxy {
namespace {

// An origin that ends each connection after a few requests may skip the same request many times, while it
// serves others. An origin that refuses the first request of a new connection serves none, so dial less
// often.
constexpr std::uint8_t kMaxTries = 250;
constexpr std::uint8_t kMaxDials = 4;
// The request itself may be crashing the origin, so retry only a few times.
constexpr std::uint8_t kMaxTriesUnanswered = 3;
constexpr std::size_t kReplayBytesPerMiB = 65536;  // of the worker's memory
constexpr std::size_t kHeldPieceBytes = 16384;
constexpr std::size_t kMaxNamedBytes = 200;

}  // namespace

Exchange::Exchange(Pipeline& pipeline, const Destination& destination, Stream& client)
    : pipeline_(pipeline), client_(client), context_{pipeline, destination}, flow_(pipeline.recorder) {
  pipeline_.recorder.count(Counter::requests);
}

RequestDecision Exchange::judge() const {
  const RequestDecision decision =
      judge_request(pipeline_.settings->matcher, context_.destination, *context_.request,
                    {context_.lfs_operation, context_.operations});
  // Above all, a credential meant for TLS never goes out in the clear. Learn mode's rules have none.
  if (decision.allowed() && decision.rule->protocol != context_.destination.protocol &&
      learnt_reason(decision.rule_name) == Reason::none) {
    return {{Reason::request_not_allowed, decision.rule_name}};
  }
  return decision;
}

// Judges the request by what has been read of it. False if that has refused it.
bool Exchange::take_verdict() {
  const RequestDecision decision = judge();
  if (!decision.allowed()) {
    const std::string refused = decision.refused != nullptr ? decision.refused->text() : "";
    fail({decision.reason, refused.substr(0, kMaxNamedBytes), decision.rule_name});
    return false;
  }
  context_.rule = decision.rule;
  if (state_ == State::judging) context_.api = decision.api;
  return true;
}

void Exchange::on_head(Head& request) {
  context_.request = &request;
  if (failed(check_request(request, context_.destination))) return;
  if (!take_verdict()) return;
  if (pipeline_.in_flight >= pipeline_.settings->limits.streams) return fail({Reason::stream_limit});
  ++pipeline_.in_flight;
  state_ = State::screening;
  if (failed(guards_.on_head(request))) return;
  if (context_.api != Api::none && !guards_.collects())
    return fail({Reason::unsupported_request, "no guard has read this request"});
  if (!guards_.collects()) return admit();
  // No origin has the request yet, so none can ask for its body.
  if (equal_ignoring_case(value_of(request.fields, "expect"), "100-continue")) {
    drop_fields(request.fields, {"expect"});
    Head go_on{.status = 100, .phrase = "Continue"};
    client_.on_head(go_on);
  }
}

void Exchange::on_body(std::string_view bytes) {
  if (state_ >= State::discarding || failed(guards_.on_body(bytes))) return;
  if (state_ == State::screening && guards_.has_enough()) return end_collecting();
  if (origin_ == nullptr || failed(guards_.on_upload(bytes.size()))) return;
  flow_.count_out(bytes.size());
  replay_.keep(bytes, pipeline_.settings->limits.memory_mib * kReplayBytesPerMiB);
  failed(guards_.send_body(bytes));
}

void Exchange::on_end(Fields& trailers) {
  context_.request_ended = true;
  if (state_ == State::screening) return end_collecting();
  if (state_ == State::discarding) {
    send_own_reply(client_, *refusal_);
    return finish({});
  }
  if (origin_ == nullptr || failed(guards_.on_trailers(trailers))) return;
  const std::uint64_t size = upload_size(trailers);
  if (failed(guards_.on_upload(size))) return;
  flow_.count_out(size);
  if (!trailers.empty()) replay_.give_up();
  if (!failed(guards_.send_end(trailers))) finish_if_complete();
}

void Exchange::on_ready() {
  if (origin_ != nullptr) origin_->on_ready();
}

// What a guard has read in the body may lead to another rule.
void Exchange::end_collecting() {
  held_whole_ = context_.request_ended;
  if (failed(guards_.end_collecting(*context_.request)) || !take_verdict()) return;
  if (!failed(guards_.on_rule(*context_.rule))) admit();
}

void Exchange::admit() {
  find_origin(can_be_sent_twice(*context_.request) ? Route::Reuse::freely : Route::Reuse::probed);
}

void Exchange::find_origin(Route::Reuse reuse) {
  state_ = State::routing;
  origin_ = nullptr;
  address_.reset();
  if (failed(guards_.on_route(*context_.request))) return;
  port_ = origin_port(*context_.rule, context_.destination);
  if (awaits_credential()) return;
  if (failed(check_credentials(context_.injections()))) return;
  state_ = State::awaiting_origin;
  pipeline_.origins.request({context_.destination, *context_.rule, *context_.request, reuse}, reply_);
}

bool Exchange::awaits_credential() const {
  if (!pipeline_.demand) return false;
  bool waits = false;
  for (const std::string& credential : context_.injections().on_demand) waits = pipeline_.demand(credential);
  return waits;
}

void Exchange::send_head() {
  const std::string_view held = guards_.held_body();
  const std::uint64_t size = upload_size(*context_.request) + replay_.bytes().size() + held.size();
  if (failed(guards_.on_upload(size))) return;
  flow_.count_out(size);
  if (failed(guards_.send_head(*context_.request))) return;
  if (held_whole_ && !held.empty()) {
    context_.unsent = held;
    return send_held_body();
  }
  for (const std::string_view part : {held, replay_.bytes()}) {
    if (!part.empty() && failed(guards_.send_body(part))) return;
  }
  Fields no_trailers;
  if (context_.request_ended) failed(guards_.send_end(no_trailers));
}

void Exchange::send_held_body() {
  std::string_view& unsent = context_.unsent;
  while (!unsent.empty() && origin_ != nullptr && origin_->ready()) {
    const std::string_view piece = unsent.substr(0, kHeldPieceBytes);
    unsent.remove_prefix(piece.size());
    if (failed(guards_.send_body(piece))) return;
    Fields no_trailers;
    if (unsent.empty()) failed(guards_.send_end(no_trailers));
  }
}

void Exchange::try_again(Route::Reuse reuse, const Fault& fault) {
  origin_ = nullptr;
  if (!replay_.is_whole() || tries_ >= kMaxTries || dials_ >= kMaxDials) return fail(fault);
  find_origin(reuse);
}

void Exchange::review() {
  if (state_ == State::judging || state_ >= State::discarding) return;
  const RequestDecision by_request = judge();
  const bool is_unread =
      by_request.api != Api::none && by_request.api != context_.api && !context_.sent_for_good();
  Decision decision = static_cast<const Decision&>(by_request);
  if (decision.allowed() && address_) {
    decision = pipeline_.settings->matcher.judge_resolved(*decision.rule, Cidr::of(*address_), port_);
  }
  if (!decision.allowed() || is_unread || guards_.on_rule(*decision.rule)) {
    const Fault fault{Reason::policy_changed};
    finish(fault);
    return client_.on_abort(fault);
  }
  context_.rule = decision.rule;
  if (state_ == State::routing) return find_origin(Route::Reuse::probed);
  if (state_ == State::awaiting_origin) {
    pipeline_.origins.withdraw(reply_);
    find_origin(Route::Reuse::never);
  }
}

void Exchange::fail(const Fault& fault) {
  if (finished()) return;
  const bool is_denied = state_ < State::replying && verdict_of(fault.reason) == Verdict::deny;
  if (std::optional<OwnReply> own = is_denied ? guards_.word_refusal(fault) : std::nullopt) {
    context_.status = own->status;
    // A request whose framing is broken has no end to wait for.
    if (own->after_request && !context_.request_ended && fault.reason != Reason::bad_request) {
      refusal_ = std::make_unique<OwnReply>(std::move(*own));
      record(fault);
      state_ = State::discarding;
      return client_.on_ready();
    }
    send_own_reply(client_, *own);
  } else if (state_ < State::replying) {
    context_.status =
        send_refusal(client_, with_offer(fault, *pipeline_.settings, context_.destination, context_.request),
                     context_.request);
  } else if (state_ != State::replied) {
    client_.on_abort(fault);
  }
  finish(fault);
}

void Exchange::finish_if_complete() {
  if (state_ != State::replied || !context_.request_ended || sends_held_body()) return;
  origin_ = nullptr;
  finish({Reason::allowed});
}

void Exchange::let_go(const Fault& fault) {
  const State last = std::exchange(state_, State::finished);
  if (last == State::judging || last >= State::discarding) return;
  if (last == State::awaiting_origin) pipeline_.origins.withdraw(reply_);
  if (Stream* origin = std::exchange(origin_, nullptr)) origin->on_abort(fault);
  --pipeline_.in_flight;
}

void Exchange::finish(Fault outcome) {
  if (finished()) return;
  if (state_ != State::discarding) record(std::move(outcome));
  state_ = State::finished;
  client_.on_ready();
}

void Exchange::record(Fault outcome) {
  const bool replied = state_ == State::replied;
  let_go(outcome);
  // Once the origin has had its say, either side may drop the rest of an upload.
  if (replied && verdict_of(outcome.reason) == Verdict::allow) outcome = {Reason::allowed};
  if (address_) outcome.address = address_;
  outcome.unchecked |= unchecked_;

  const std::string_view rule = context_.rule != nullptr ? context_.rule->name : std::string_view();
  FlowEvent event = context_.destination.event(Layer::http, Action::inspect, rule, outcome);
  event.status = context_.status;
  event.credentials = context_.credentials;
  const std::string operations = list_operations(context_.operations, kMaxOperationsText);
  event.operations = operations;
  std::string detail(event.detail);
  guards_.describe(event, detail);
  std::string path;
  if (const Head* request = context_.request) {
    event.method = request->method;
    event.path = request->path;
    if (context_.settings().injects_into_paths())
      event.path = path = context_.settings().recorded_path(context_.destination.host, request->path);
    for (const std::string_view note :
         request_notes(context_.destination, *request, context_.lfs_operation, context_.status))
      add_note(detail, note);
  }
  event.detail = detail;
  flow_.close(event);
  context_.unsent = {};
  guards_.release_body();
}

void Exchange::Reply::on_origin(Stream& origin, const std::optional<Address>& address, bool reused) {
  Exchange& exchange = exchange_;
  exchange.state_ = State::awaiting_reply;
  exchange.origin_ = &origin;
  exchange.address_ = address;
  exchange.unchecked_ |= !address;
  exchange.reused_ = reused;
  ++exchange.tries_;
  if (!reused) ++exchange.dials_;
  // A credential may have expired during the wait.
  if (exchange.failed(check_credentials(exchange.context_.injections()))) return;
  exchange.send_head();
  if (!exchange.context_.request_ended) exchange.client_.on_ready();
}

void Exchange::Reply::on_unanswered(const Fault& fault) {
  if (exchange_.tries_ >= kMaxTriesUnanswered || !exchange_.reused_ ||
      !is_idempotent(exchange_.context_.request->method)) {
    return on_abort(fault);
  }
  exchange_.try_again(Route::Reuse::never, fault);
}

void Exchange::Reply::on_unprocessed(const Fault& fault) {
  exchange_.try_again(Route::Reuse::probed, fault);
}

void Exchange::Reply::on_head(Head& reply) {
  if (reply.switches_protocols()) {
    if (reply.upgrade.empty() || !equal_ignoring_case(reply.upgrade, exchange_.context_.request->upgrade))
      return exchange_.fail(
          {Reason::origin_failed, "the origin switched to another protocol than was asked"});
    exchange_.context_.request_ended = false;
  }
  exchange_.failed(exchange_.guards_.reply_head(reply));
}

void Exchange::Reply::on_body(std::string_view bytes) {
  if (bytes.empty()) return;
  if (exchange_.state_ == State::replying) {
    exchange_.flow_.count_in(bytes.size());
  } else {
    exchange_.held_reply_bytes_ += bytes.size();
  }
  exchange_.failed(exchange_.guards_.reply_body(bytes));
}

void Exchange::Reply::on_end(Fields& trailers) {
  if (exchange_.failed(exchange_.guards_.reply_end(trailers))) return;
  if (!std::exchange(exchange_.context_.send_again, false)) return exchange_.finish_if_complete();
  exchange_.held_reply_bytes_ = 0;
  exchange_.find_origin(Route::Reuse::probed);
}

void Exchange::Reply::on_ready() {
  exchange_.send_held_body();
  exchange_.finish_if_complete();
  exchange_.client_.on_ready();
}

void Exchange::Reply::on_abort(const Fault& fault) {
  // The pool has answered, so there is nothing to withdraw.
  if (exchange_.state_ == State::awaiting_origin) exchange_.state_ = State::routing;
  exchange_.origin_ = nullptr;
  exchange_.fail(fault);
}

std::optional<Fault> Exchange::Ends::send_head(Head& request) {
  exchange_.origin_->on_head(request);
  return std::nullopt;
}

std::optional<Fault> Exchange::Ends::send_body(std::string_view bytes) {
  exchange_.origin_->on_body(bytes);
  return std::nullopt;
}

std::optional<Fault> Exchange::Ends::send_end(Fields& trailers) {
  exchange_.origin_->on_end(trailers);
  return std::nullopt;
}

std::optional<Fault> Exchange::Ends::reply_head(Head& reply) {
  exchange_.replay_.give_up();
  if (!reply.is_interim()) {
    exchange_.state_ = State::replying;
    context().status = reply.status;
    if (exchange_.held_reply_bytes_ > 0) exchange_.flow_.count_in(exchange_.held_reply_bytes_);
  }
  exchange_.client_.on_head(reply);
  return std::nullopt;
}

std::optional<Fault> Exchange::Ends::reply_body(std::string_view bytes) {
  exchange_.client_.on_body(bytes);
  return std::nullopt;
}

std::optional<Fault> Exchange::Ends::reply_end(Fields& trailers) {
  exchange_.state_ = State::replied;
  exchange_.client_.on_end(trailers);
  return std::nullopt;
}

}  // namespace postern::proxy
