#include "userspace-proxy/llm/call.hpp"

#include <utility>

#include "userspace-proxy/body/representation.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy::llm {
namespace {

constexpr std::uint64_t kMaxReplyExpansion = 2048;

// With these, a provider has run no model. After a timeout or another error, it may have.
bool is_turned_down(std::uint16_t status) {
  return (status / 100 == 4 && status != 408 && status != 424 && status != 499) || status == 503 ||
         status == 529;
}

Framing framing_of(std::string_view type) {
  if (starts_ignoring_case(type, "application/vnd.amazon.eventstream")) return Framing::aws_events;
  // ChatGPT's backend may send events with no type.
  return type.empty() || starts_ignoring_case(type, "text/event-stream") ? Framing::events : Framing::json;
}

}  // namespace

Call::Call(ModelGuard guard, const Limits& limits, std::size_t& held)
    : guard_(std::move(guard)), body_(held, limits, guard_.max_body, Reason::model_request_too_large) {}

bool Call::is_held_to(const ModelGuard& guard) const {
  return guard == guard_;
}

std::optional<Fault> Call::begin(Head& request, const EgressRule& rule) {
  if (auto fault = read_route(request, rule, route_)) return fault;
  if (route_.api == Api::none) return std::nullopt;
  collecting_ = true;
  drop_body_claims(request);
  drop_fields(request.fields, {"accept-encoding"});
  request.fields.push_back({"accept-encoding", "identity"});
  return body_.reserve(request.length.value_or(0));
}

std::optional<Fault> Call::end_collecting(Head& request, std::atomic<std::uint64_t>* tokens_spent) {
  if (!route_.coding.empty()) {
    if (auto fault = body_.decode(route_.coding, Reason::model_request_unreadable)) return fault;
  }
  GuardedBody guarded = guard_body(guard_, route_, body_.view());
  model_ = std::move(guarded.model);
  if (guarded.fault) return guarded.fault;
  if (guarded.bound.total() > 0) {
    if (auto fault = charge_.emplace(tokens_spent, *guard_.max_tokens, std::move(guarded.bound)).check())
      return fault;
  }
  if (!guarded.rewritten.empty()) {
    if (auto fault = body_.replace(std::move(guarded.rewritten))) return fault;
  }
  collecting_ = false;
  asked_for_usage_ = guarded.asks_for_usage;
  usage_option_ = std::move(guarded.usage_option);
  request.length = body_.view().size();
  return std::nullopt;
}

bool Call::hold_head(const Head& reply) {
  // A signed body has been given up by now.
  if (!usage_option_ || body_.view().empty() || (reply.status != 400 && reply.status != 422)) return false;
  held_reply_ = std::make_unique<HeldReply>(reply);
  return true;
}

bool Call::hold_body(std::string_view bytes) {
  if (!held_reply_) return false;
  if (held_reply_->body.size() + bytes.size() > HeldReply::kMaxBytes) {
    usage_option_.reset();
    return false;
  }
  held_reply_->body += bytes;
  return true;
}

bool Call::retry_without_usage(Head& request) {
  const std::optional<Splice> option = std::exchange(usage_option_, std::nullopt);
  const auto names = [this](std::string_view word) {
    return held_reply_->body.find(word) != std::string::npos;
  };
  if (!held_reply_ || !(names("stream_options") || names("include_usage"))) return false;
  if (body_.replace(std::string(body_.view()).replace(option->offset, option->size, option->old)))
    return false;
  request.length = body_.view().size();
  asked_for_usage_ = false;
  held_reply_.reset();
  return true;
}

void Call::on_reply_head(Head& reply) {
  if (charge_ && is_turned_down(reply.status)) charge_->settle(0);
  expects_usage_ = route_.generates && reply.status / 100 == 2;
  if (!expects_usage_) return;
  const std::string_view coding = value_of(reply.fields, "content-encoding");
  reply_decoder_ = make_decoder(coding);
  if (!reply_decoder_ && !is_one_of(coding, {"", "identity"})) return;
  const Framing framing = framing_of(value_of(reply.fields, "content-type"));
  meter_.emplace(route_.api, framing);
  if (!asked_for_usage_ || framing != Framing::events || reply_decoder_ || !reply.has_body) return;
  filter_.emplace();
  reply.length.reset();
}

std::string_view Call::on_reply_body(std::string_view bytes) {
  measure(bytes);
  settle(false);
  return filter_ ? filtered_ = filter_->feed(bytes) : bytes;
}

std::string_view Call::on_reply_end() {
  settle(true);
  return filter_ ? filtered_ = filter_->finish() : std::string_view();
}

void Call::measure(std::string_view bytes) {
  if (!meter_) return;
  if (!reply_decoder_) return meter_->feed(bytes);
  decoding_credit_ += bytes.size() * kMaxReplyExpansion;
  const auto feed = [this](std::string_view part) {
    if (part.size() > decoding_credit_) return false;
    decoding_credit_ -= part.size();
    meter_->feed(part);
    return true;
  };
  if (run_decoder(*reply_decoder_, bytes, feed).failed) {
    meter_.reset();
    reply_decoder_.reset();
  }
}

void Call::settle(bool ended) {
  const std::optional<TokenUsage> usage = charge_ && meter_ ? meter_->usage() : std::nullopt;
  if (!usage) return;
  const std::uint64_t tokens = usage->input + usage->output + usage->cache_read + usage->cache_write;
  meter_->is_final(ended) ? charge_->settle(tokens) : charge_->raise_to(tokens);
}

void Call::describe(FlowEvent& event, std::string& detail) const {
  event.model = model_;
  const std::optional<TokenUsage> usage = meter_ ? meter_->usage() : std::nullopt;
  if (usage) event.tokens = *usage;
  if (!usage && expects_usage_ && detail.empty()) detail = "the reply stated no token usage";
}

}  // namespace postern::proxy::llm
