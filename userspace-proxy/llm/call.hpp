// One request under a rule with an `llm` block: holds its body until the guard has passed it, and meters
// its reply.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/worker/limits.hpp"
#include "userspace-proxy/body/held_body.hpp"
#include "userspace-proxy/llm/held_reply.hpp"
#include "userspace-proxy/llm/request_body.hpp"
#include "userspace-proxy/llm/route.hpp"
#include "userspace-proxy/llm/token_charge.hpp"
#include "userspace-proxy/llm/usage_chunk.hpp"
#include "userspace-proxy/llm/usage_meter.hpp"
#include "userspace-proxy/mask/decoder.hpp"

namespace postern::proxy::llm {

// After a fault, nothing of the request may be sent.
class Call {
 public:
  // `held` counts the bytes of all the worker's calls.
  Call(ModelGuard guard, const Limits& limits, std::size_t& held);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  // Drops the fields that would not be true of the body as it is sent.
  std::optional<Fault> begin(Head& request, const EgressRule& rule);
  bool is_collecting() const { return collecting_; }
  std::optional<Fault> on_body(std::string_view bytes) { return body_.append(bytes); }
  // Sets the request's length to that of body(). `tokens_spent` is the account of the guard's budget.
  std::optional<Fault> end_collecting(Head& request, std::atomic<std::uint64_t>* tokens_spent);
  // Before any of the request leaves.
  std::optional<Fault> charge() { return charge_ ? charge_->reserve() : std::nullopt; }
  std::string_view body() const { return collecting_ ? std::string_view() : body_.view(); }
  void release_body() { body_.release(); }
  bool is_held_to(const ModelGuard& guard) const;

  // A server may reject the option with which the guard asks for usage. These keep such a reply from the
  // client. Each returns true if it has taken what it was given.
  bool hold_head(const Head& reply);
  bool hold_body(std::string_view bytes);
  // At the reply's end: true if the request is to be sent again, with body() as it now is.
  bool retry_without_usage(Head& request);
  // What was held, if anything. The client must get it before any more of the reply.
  std::unique_ptr<HeldReply> take_held() { return std::move(held_reply_); }

  void on_reply_head(Head& reply);
  // Both return what the client is to get, which lasts until the next call.
  std::string_view on_reply_body(std::string_view bytes);
  std::string_view on_reply_end();
  // The event's views point into this.
  void describe(FlowEvent& event, std::string& detail) const;

 private:
  void measure(std::string_view bytes);
  void settle(bool ended);

  ModelGuard guard_;  // a copy, since the policy may change
  ModelRoute route_;
  bool collecting_ = false;
  HeldBody body_;
  std::string model_;
  bool asked_for_usage_ = false;
  std::optional<Splice> usage_option_;  // while the request may still be sent without it
  std::unique_ptr<HeldReply> held_reply_;
  std::optional<TokenCharge> charge_;
  bool expects_usage_ = false;
  std::optional<UsageMeter> meter_;
  std::unique_ptr<Decoder> reply_decoder_;
  std::uint64_t decoding_credit_ = 0;
  std::optional<UsageChunkFilter> filter_;
  std::string filtered_;
};

}  // namespace postern::proxy::llm
