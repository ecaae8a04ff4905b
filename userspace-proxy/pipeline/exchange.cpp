#include "userspace-proxy/pipeline/exchange.hpp"

#include <algorithm>
#include <utility>

#include "userspace-proxy/guards/reach.hpp"
#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/http/routing.hpp"
#include "userspace-proxy/pipeline/refusal.hpp"
#include "userspace-proxy/pipeline/request_notes.hpp"
#include "userspace-proxy/pipeline/request_rules.hpp"

namespace postern::proxy {
namespace {

// An origin that ends each connection after a few requests may leave the same one out many times, while it
// serves others. One that refuses the first request of a connection serves none.
constexpr std::uint8_t kMaxTries = 250;
constexpr std::uint8_t kMaxDials = 4;
// One whose connection dies may be dying of this request.
constexpr std::uint8_t kMaxTriesUnanswered = 3;
constexpr std::size_t kReplayBytesPerMiB = 65536;  // of the worker's memory
constexpr std::size_t kGuardedPieceBytes = 16384;

}  // namespace

Exchange::Exchange(Pipeline& pipeline, const Destination& destination, Stream& client)
    : pipeline_(pipeline), destination_(destination), client_(client), flow_(pipeline.recorder) {
  pipeline_.recorder.count(Counter::requests);
}

Decision Exchange::judge() const {
  const Decision decision =
      judge_request(pipeline_.settings->matcher, destination_, *request_, body_.lfs_operation());
  // Above all, a credential meant for TLS never goes out in the clear. Learn mode's rules have none.
  if (decision.allowed() && decision.rule->protocol != destination_.protocol &&
      learnt_reason(decision.rule_name) == Reason::none) {
    return {Reason::request_not_allowed, decision.rule_name};
  }
  return decision;
}

bool Exchange::origin_gets_credential() const {
  return !rule_->inject.empty() || pipeline_.recipients.includes(destination_.host) ||
         (rule_->upstream && pipeline_.recipients.includes(rule_->upstream->host));
}

void Exchange::on_head(Head& request) {
  request_ = &request;
  if (const auto fault = check_request(request, destination_)) return fail(*fault);
  const Decision decision = judge();
  if (!decision.allowed()) return fail({.reason = decision.reason, .rule = decision.rule_name});
  rule_ = decision.rule;
  if (pipeline_.in_flight >= pipeline_.settings->limits.streams) return fail({Reason::stream_limit});
  ++pipeline_.in_flight;
  in_flight_ = true;
  if (rule_->llm) {
    call_ = std::make_unique<llm::Call>(*rule_->llm, pipeline_.settings->limits, pipeline_.guarded_bytes);
    if (const auto fault = call_->begin(request, *rule_)) return fail(*fault);
  }
  if (const auto fault = body_.begin(pipeline_.settings->matcher, destination_, request, *rule_))
    return fail(*fault);
  if (const auto fault = payload_.begin(request, pipeline_.settings->injections(*rule_))) return fail(*fault);
  if (!is_collecting()) return admit();
  // No origin has the request yet, so none can ask for its body.
  if (equal_ignoring_case(value_of(request.fields, "expect"), "100-continue")) {
    drop_fields(request.fields, {"expect"});
    Head go_on{.status = 100, .phrase = "Continue"};
    client_.on_head(go_on);
  }
}

// The request has its rule for good.
void Exchange::admit() {
  // An upload that is known not to fit costs nothing.
  const UploadBudget allowance = budget();
  const std::uint64_t length = std::min<std::uint64_t>(request_->length.value_or(0), INT64_MAX);
  if (!allowance.covers(upload_size(*request_) + length)) return fail(allowance.refusal());
  find_origin(can_be_sent_twice(*request_) ? Route::Reuse::freely : Route::Reuse::probed);
}

bool Exchange::spend(std::uint64_t bytes) {
  const UploadBudget allowance = budget();
  if (allowance.spend(bytes)) return true;
  fail(allowance.refusal());
  return false;
}

bool Exchange::await_credentials(const RuleInjections& injections) {
  awaits_credential_ = false;
  if (!pipeline_.demand) return false;
  for (const std::string& credential : injections.on_demand)
    awaits_credential_ = pipeline_.demand(credential);
  return awaits_credential_;
}

void Exchange::find_origin(Route::Reuse reuse) {
  address_.reset();
  if (const auto fault = check_route(*request_, *rule_)) return fail(*fault);
  if (const auto fault = logins_.screen(*request_, policy(), *rule_)) return fail(*fault);
  if (rule_->inject.empty() && !pipeline_.secrets.empty() && origin_gets_credential()) {
    if (const auto fault = RangeWindow::check_unsigned(*request_)) return fail(*fault);
  }
  port_ = origin_port(*rule_, destination_);
  const RuleInjections& injections = pipeline_.settings->injections(*rule_);
  if (const auto fault = sigv4::check_reach(*request_, *rule_, injections)) return fail(*fault);
  if (await_credentials(injections)) return;
  if (const auto fault = check_credentials(injections, std::chrono::system_clock::now())) return fail(*fault);
  if (const auto fault = payload_.check(*request_, injections)) return fail(*fault);
  awaits_origin_ = true;
  pipeline_.origins.request({destination_, *rule_, *request_, reuse}, reply_);
}

// Credentials are in the head only for this call, so what is sent is always what is in force.
void Exchange::send_head() {
  const RuleInjections& injections = pipeline_.settings->injections(*rule_);
  Head& request = *request_;
  const std::string_view guarded = call_ ? call_->body() : std::string_view();
  const std::uint64_t size = upload_size(request) + collected().size() + replay_.bytes().size();
  if (!spend(size + guarded.size())) return;
  flow_.count_out(size);
  mask_.prepare(request, origin_gets_credential());
  const Secret query = injected_query(logins_.query(), injections);
  const std::string_view own_query = std::exchange(request.query, query.reveal());
  const std::size_t own_fields = request.fields.size();
  for (const InjectedField& field : injections.fields)
    request.fields.push_back({field.name, field.value.reveal()});
  const std::string authority = authority_for(request, destination_);
  const std::string_view as_sent = std::exchange(request.authority, authority);
  {
    const Readdressed readdressed(request, *rule_);
    const sigv4::Signed signature(request, injections, payload_, std::chrono::system_clock::now());
    origin_->on_head(request);
  }
  request.authority = as_sent;
  request.query = own_query;
  request.fields.resize(own_fields);
  credentials_ = injections.credentials;

  if (!replay_.bytes().empty() && !send_body(replay_.bytes())) return;
  if (!collected().empty() && !send_body(collected())) return;
  unsent_ = guarded;
  if (!unsent_.empty()) return send_guarded_body();
  Fields no_trailers;
  if (request_ended_) send_end(no_trailers);
}

bool Exchange::send_body(std::string_view bytes) {
  const auto fault = payload_.send(bytes, pipeline_.settings->limits, *origin_);
  if (fault) fail(*fault);
  return !fault;
}

void Exchange::send_end(Fields& trailers) {
  if (const auto fault = payload_.flush(*origin_)) return fail(*fault);
  origin_->on_end(trailers);
}

void Exchange::end_guarded_body() {
  if (const auto fault = call_->end_collecting(*request_)) return fail(*fault);
  if (payload_.is_collecting()) {
    if (const auto fault = payload_.on_body(call_->body(), pipeline_.settings->limits)) return fail(*fault);
    payload_.end();
    call_->release_body();
  }
  admit();
}

void Exchange::send_guarded_body() {
  while (!unsent_.empty() && origin_ != nullptr && origin_->ready()) {
    const std::string_view piece = unsent_.substr(0, kGuardedPieceBytes);
    unsent_.remove_prefix(piece.size());
    flow_.count_out(piece.size());
    if (!send_body(piece)) return;
    Fields no_trailers;
    if (unsent_.empty()) send_end(no_trailers);
  }
}

bool Exchange::satisfies_guard(const EgressRule& rule) const {
  if (!rule.llm || (call_ && call_->is_held_to(*rule.llm))) return true;
  // Until its reply begins, a request may be sent again.
  return request_ended_ && unsent_.empty() && status_ != 0;
}

void Exchange::try_again(Route::Reuse reuse, const Fault& fault) {
  origin_ = nullptr;
  if (!replay_.is_whole() || tries_ >= kMaxTries || dials_ >= kMaxDials) return fail(fault);
  find_origin(reuse);
}

void Exchange::on_body(std::string_view bytes) {
  if (finished_) return;
  if (awaits_guard()) {
    if (const auto fault = call_->on_body(bytes)) fail(*fault);
    return;
  }
  if (const auto fault = body_.on_body(bytes)) return fail(*fault);
  if (const auto fault = payload_.on_body(bytes, pipeline_.settings->limits)) return fail(*fault);
  if (origin_ == nullptr || !spend(bytes.size())) return;
  flow_.count_out(bytes.size());
  replay_.keep(bytes, pipeline_.settings->limits.memory_mib * kReplayBytesPerMiB);
  send_body(bytes);
}

void Exchange::on_end(Fields& trailers) {
  request_ended_ = true;
  if (awaits_guard() && !finished_) return end_guarded_body();
  const bool awaited_payload = payload_.is_collecting();
  payload_.end();
  if (body_.is_collecting() && !finished_) {
    if (const auto fault = body_.end_collecting(*request_)) return fail(*fault);
    const Decision decision = judge();
    if (!decision.allowed()) return fail({.reason = decision.reason, .rule = decision.rule_name});
    rule_ = decision.rule;
    return satisfies_guard(*rule_) ? admit() : fail({Reason::model_route_unknown});
  }
  if (awaited_payload && !finished_) return admit();
  if (origin_ == nullptr) return;
  if (const auto fault = logins_.screen_trailers(trailers, policy(), *rule_)) return fail(*fault);
  const std::uint64_t size = upload_size(trailers);
  if (!spend(size)) return;
  flow_.count_out(size);
  if (!trailers.empty()) replay_.give_up();
  send_end(trailers);
  finish_if_complete();
}

void Exchange::on_ready() {
  if (origin_ != nullptr) origin_->on_ready();
}

void Exchange::review() {
  if (finished_ || request_ == nullptr) return;
  Decision decision = judge();
  if (decision.allowed() && address_) {
    decision = pipeline_.settings->matcher.judge_resolved(*decision.rule, Cidr::of(*address_), port_);
  }
  if (!decision.allowed() || !satisfies_guard(*decision.rule) ||
      (!request_ended_ &&
       !body_.suffices(pipeline_.settings->matcher, destination_, *request_, *decision.rule)) ||
      (!request_->upgrade.empty() && check_route(*request_, *decision.rule))) {
    const Fault fault{Reason::policy_changed};
    finish(fault);
    return client_.on_abort(fault);
  }
  rule_ = decision.rule;
  if (awaits_credential_) return find_origin(Route::Reuse::probed);
  if (std::exchange(awaits_origin_, false)) {
    pipeline_.origins.withdraw(reply_);
    find_origin(Route::Reuse::never);
  }
}

void Exchange::fail(const Fault& fault) {
  if (finished_) return;
  if (status_ == 0) {
    status_ = send_refusal(client_, fault, request_);
  } else if (!reply_ended_) {
    client_.on_abort(fault);
  }
  finish(fault);
}

void Exchange::finish_if_complete() {
  if (!request_ended_ || !reply_ended_) return;
  // An origin that has answered without waiting for the whole body is broken off.
  if (unsent_.empty()) origin_ = nullptr;
  finish({Reason::allowed});
}

void Exchange::let_go(const Fault& fault) {
  if (std::exchange(awaits_origin_, false)) pipeline_.origins.withdraw(reply_);
  if (Stream* origin = std::exchange(origin_, nullptr)) origin->on_abort(fault);
  if (std::exchange(in_flight_, false)) --pipeline_.in_flight;
}

std::string Exchange::with_changes(std::string_view detail, Reason outcome) const {
  std::string text(detail);
  const auto add = [&](std::string_view note) {
    if (!note.empty()) text.append(text.empty() ? "" : "; ").append(note);
  };
  if (mask_.found() && outcome != Reason::secret_in_reply) add("a secret in the reply was masked");
  if (lfs_reply_ && lfs_reply_->withheld_token()) add("a token in the reply was withheld");
  if (tries_ > 0) add(logins_.describe_dropped());
  if (request_ != nullptr)
    std::ranges::for_each(request_notes(destination_, *request_, body_.lfs_operation(), status_), add);
  return text;
}

void Exchange::finish(Fault outcome) {
  if (std::exchange(finished_, true)) return;
  let_go(outcome);
  // Once the origin has had its say, either side may drop the rest of an upload.
  if (reply_ended_ && verdict_of(outcome.reason) == Verdict::allow) outcome = {Reason::allowed};
  if (address_) outcome.address = address_;
  outcome.unchecked |= unchecked_;

  FlowEvent event = destination_.event(Layer::http, Action::inspect,
                                       rule_ != nullptr ? rule_->name : std::string_view(), outcome);
  if (request_ != nullptr) {
    event.method = request_->method;
    event.path = request_->path;
  }
  event.status = status_;
  event.credentials = credentials_;
  if (call_) call_->describe(event);
  const std::string detail = with_changes(event.detail, outcome.reason);
  event.detail = detail;
  flow_.close(event);
  unsent_ = {};
  if (call_) call_->release_body();
  client_.on_ready();
}

std::optional<Fault> Exchange::pass_reply_body(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  return lfs_reply_ ? lfs_reply_->on_body(bytes) : mask_.on_body(bytes);
}

std::optional<Fault> Exchange::pass_reply_end(Fields& trailers) {
  if (auto fault = pass_reply_body(call_ ? call_->on_reply_end() : "")) return fault;
  if (lfs_reply_) {
    if (auto fault = lfs_reply_->on_end(pipeline_.recipients)) return fault;
    if (auto fault = mask_.on_body(lfs_reply_->body())) return fault;
  }
  return mask_.on_end(trailers);
}

void Exchange::Reply::on_origin(Stream& origin, const std::optional<Address>& address, bool reused) {
  Exchange& exchange = exchange_;
  exchange.awaits_origin_ = false;
  exchange.origin_ = &origin;
  exchange.address_ = address;
  exchange.unchecked_ |= !address;
  if (!reused) ++exchange.dials_;
  exchange.may_retry_ =
      ++exchange.tries_ < kMaxTriesUnanswered && reused && is_idempotent(exchange.request_->method);
  // A credential may have expired during the wait.
  const RuleInjections& injections = exchange.pipeline_.settings->injections(*exchange.rule_);
  if (const auto fault = check_credentials(injections, std::chrono::system_clock::now())) {
    return exchange.fail(*fault);
  }
  exchange.send_head();
  if (!exchange.request_ended_) exchange.client_.on_ready();
}

void Exchange::Reply::on_unanswered(const Fault& fault) {
  if (!exchange_.may_retry_) return on_abort(fault);
  exchange_.try_again(Route::Reuse::never, fault);
}

void Exchange::Reply::on_unprocessed(const Fault& fault) {
  exchange_.try_again(Route::Reuse::probed, fault);
}

bool Exchange::Reply::pass_held() {
  const std::unique_ptr<llm::HeldReply> held = exchange_.call_->take_held();
  if (!held) return true;
  on_head(held->head);
  if (!exchange_.finished_) on_body(held->body);
  return !exchange_.finished_;
}

void Exchange::Reply::on_head(Head& reply) {
  if (exchange_.call_ && exchange_.unsent_.empty() && exchange_.call_->hold_head(reply)) return;
  exchange_.replay_.give_up();
  if (reply.switches_protocols()) {
    if (reply.upgrade.empty() || !equal_ignoring_case(reply.upgrade, exchange_.request_->upgrade))
      return exchange_.fail(
          {Reason::origin_failed, "the origin switched to another protocol than was asked"});
    exchange_.request_ended_ = false;
  }
  if (exchange_.call_ && !reply.is_interim()) {
    exchange_.call_->on_reply_head(reply);
    if (exchange_.unsent_.empty()) exchange_.call_->release_body();
  }
  if (const auto fault = exchange_.mask_.on_head(reply)) return exchange_.fail(*fault);
  if (!exchange_.credentials_.empty() && LfsReply::applies(*exchange_.request_, reply)) {
    if (const auto fault = LfsReply::on_head(reply)) return exchange_.fail(*fault);
    exchange_.lfs_reply_.emplace();
  }
  if (exchange_.origin_gets_credential())
    exchange_.logins_.learn(*exchange_.request_, reply, exchange_.policy(), *exchange_.rule_);
  if (!reply.is_interim()) exchange_.status_ = reply.status;
  exchange_.client_.on_head(reply);
}

void Exchange::Reply::on_body(std::string_view bytes) {
  if (exchange_.call_ && (exchange_.call_->hold_body(bytes) || !pass_held())) return;
  exchange_.flow_.count_in(bytes.size());
  if (exchange_.call_) bytes = exchange_.call_->on_reply_body(bytes);
  if (const auto fault = exchange_.pass_reply_body(bytes)) exchange_.fail(*fault);
}

void Exchange::Reply::on_end(Fields& trailers) {
  if (exchange_.call_ && exchange_.call_->retry_without_usage(*exchange_.request_)) {
    exchange_.origin_ = nullptr;
    return exchange_.find_origin(Route::Reuse::probed);
  }
  if (exchange_.call_ && !pass_held()) return;
  if (const auto fault = exchange_.pass_reply_end(trailers)) return exchange_.fail(*fault);
  exchange_.reply_ended_ = true;
  exchange_.client_.on_end(trailers);
  exchange_.finish_if_complete();
}

void Exchange::Reply::on_ready() {
  exchange_.send_guarded_body();
  exchange_.client_.on_ready();
}

void Exchange::Reply::on_abort(const Fault& fault) {
  exchange_.awaits_origin_ = false;
  exchange_.origin_ = nullptr;
  exchange_.fail(fault);
}

}  // namespace postern::proxy
