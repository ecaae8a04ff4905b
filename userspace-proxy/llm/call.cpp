#include "userspace-proxy/llm/call.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy::llm {
namespace {

// All bodies may take a quarter of the worker's memory, and one an eighth. Only one at a time is copied.
constexpr std::size_t kHeldBytesPerMiB = 262144;
constexpr std::uint64_t kMaxReplyExpansion = 2048;

Fault too_many_bodies() {
  return {Reason::memory_limit, "too many bodies wait for the model guard"};
}

// Hands `sink` the output until it returns false. The last step tells how the input ended.
Decoder::Step run_decoder(Decoder& decoder, std::string_view input, const auto& sink) {
  std::array<char, 32768> output;
  for (;;) {
    const Decoder::Step step = decoder.step(input, output);
    if (step.failed || !sink(std::string_view(output.data(), step.produced))) return {.failed = true};
    if (input.empty() && (step.ended || step.produced < output.size())) return step;
  }
}

}  // namespace

Call::Call(ModelGuard guard, const Limits& limits, std::size_t& held)
    : guard_(std::move(guard)),
      max_held_(limits.memory_mib * kHeldBytesPerMiB),
      max_bytes_(std::min<std::uint64_t>(guard_.max_body, max_held_ / 2)),
      held_(held) {}

bool Call::is_held_to(const ModelGuard& guard) const {
  const auto& [preamble, models, allow, max_body] = guard;
  return preamble == guard_.preamble && models == guard_.models && allow == guard_.allow &&
         max_body == guard_.max_body;
}

void Call::hold(std::string body) {
  body_.swap(body);
  held_ -= own_;
  own_ = body_.capacity() > std::string().capacity() ? body_.capacity() : 0;
  held_ += own_;
}

std::optional<Fault> Call::make_room(std::uint64_t size) {
  if (size > max_bytes_) {
    return Fault{Reason::model_request_too_large,
                 fmt::format("the limit is {} bytes{}", max_bytes_,
                             max_bytes_ < guard_.max_body ? ", an eighth of the worker's memory" : "")};
  }
  if (size <= body_.capacity()) return std::nullopt;
  const std::size_t capacity = std::clamp<std::size_t>(2 * body_.capacity(), size, max_bytes_);
  if (held_ - own_ + capacity > max_held_) return too_many_bodies();
  std::string larger;
  larger.reserve(capacity);
  larger += body_;
  hold(std::move(larger));
  return std::nullopt;
}

std::optional<Fault> Call::begin(Head& request, const EgressRule& rule) {
  if (auto fault = read_route(request, rule, route_)) return fault;
  if (route_.api == Api::none) return std::nullopt;
  collecting_ = true;
  drop_fields(request.fields, {"content-encoding", "content-md5", "content-digest", "repr-digest", "digest",
                               "x-amz-content-sha256", "trailer", "accept-encoding"});
  request.fields.push_back({"accept-encoding", "identity"});
  return make_room(request.length.value_or(0));
}

std::optional<Fault> Call::on_body(std::string_view bytes) {
  if (auto fault = make_room(body_.size() + bytes.size())) return fault;
  body_ += bytes;
  return std::nullopt;
}

std::optional<Fault> Call::decode() {
  const std::string encoded = std::move(body_);
  release_body();
  std::optional<Fault> fault;
  const Decoder::Step last = run_decoder(*make_decoder(route_.coding), encoded, [&](std::string_view bytes) {
    fault = on_body(bytes);
    return !fault;
  });
  if (fault || last.ended) return fault;
  return Fault{Reason::model_request_unreadable, "the body does not decompress as " + route_.coding};
}

std::optional<Fault> Call::end_collecting(Head& request) {
  if (!route_.coding.empty()) {
    if (auto fault = decode()) return fault;
  }
  GuardedBody guarded = guard_body(guard_, route_, body_);
  model_ = std::move(guarded.model);
  if (guarded.fault) return guarded.fault;
  if (!guarded.rewritten.empty()) {
    guarded.rewritten.shrink_to_fit();
    if (held_ - own_ + guarded.rewritten.capacity() > max_held_) return too_many_bodies();
    hold(std::move(guarded.rewritten));
  }
  collecting_ = false;
  asked_for_usage_ = guarded.asks_for_usage;
  usage_option_ = std::move(guarded.usage_option);
  request.length = body_.size();
  return std::nullopt;
}

bool Call::hold_head(const Head& reply) {
  // A signed body has been given up by now.
  if (!usage_option_ || body_.empty() || (reply.status != 400 && reply.status != 422)) return false;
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
  hold(std::string(body_).replace(option->offset, option->size, option->old));
  request.length = body_.size();
  asked_for_usage_ = false;
  held_reply_.reset();
  return true;
}

void Call::on_reply_head(Head& reply) {
  expects_usage_ = route_.generates && reply.status / 100 == 2;
  if (!expects_usage_) return;
  const std::string_view coding = value_of(reply.fields, "content-encoding");
  reply_decoder_ = make_decoder(coding);
  if (!reply_decoder_ && !is_one_of(coding, {"", "identity"})) return;
  // ChatGPT's backend may send events with no type.
  const std::string_view type = value_of(reply.fields, "content-type");
  const bool has_events = type.empty() || starts_ignoring_case(type, "text/event-stream");
  meter_.emplace(route_.api, has_events);
  if (!asked_for_usage_ || !has_events || reply_decoder_ || !reply.has_body) return;
  filter_.emplace();
  reply.length.reset();
}

std::string_view Call::on_reply_body(std::string_view bytes) {
  measure(bytes);
  return filter_ ? filtered_ = filter_->feed(bytes) : bytes;
}

std::string_view Call::on_reply_end() {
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

void Call::describe(FlowEvent& event, std::string& detail) const {
  event.model = model_;
  const std::optional<TokenUsage> usage = meter_ ? meter_->usage() : std::nullopt;
  if (usage) event.tokens = *usage;
  if (!usage && expects_usage_ && detail.empty()) detail = "the reply stated no token usage";
}

}  // namespace postern::proxy::llm
