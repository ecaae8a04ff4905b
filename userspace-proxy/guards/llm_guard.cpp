#include "userspace-proxy/guards/llm_guard.hpp"

#include "userspace-proxy/llm/cloud_error.hpp"

namespace postern::proxy {

std::optional<Fault> LlmGuard::on_head(Head& request) {
  const EgressRule& rule = *context().rule;
  if (!rule.llm) return std::nullopt;
  call_ =
      std::make_unique<llm::Call>(*rule.llm, context().settings().limits, context().services.guarded_bytes);
  return call_->begin(request, rule);
}

std::optional<Fault> LlmGuard::on_rule(const EgressRule& rule) {
  if (!rule.llm || (call_ && call_->is_held_to(*rule.llm))) return std::nullopt;
  if (context().sent_for_good()) return std::nullopt;
  return Fault{Reason::model_route_unknown};
}

std::optional<Fault> LlmGuard::end_collecting(Head& request) {
  const std::uint64_t key = context().settings().token_account_key(*context().rule);
  return call_->end_collecting(request, key != 0 ? context().services.recorder.upload_account(key) : nullptr);
}

std::optional<Fault> LlmGuard::send_head(Head& request) {
  if (auto fault = call_ ? call_->charge() : std::nullopt) return fault;
  return Guard::send_head(request);
}

std::optional<OwnReply> LlmGuard::word_refusal(const Fault& fault) const {
  auto error = call_ ? llm::cloud_error(*context().request, fault) : std::nullopt;
  if (!error) return std::nullopt;
  return OwnReply{error->status, error->phrase, "application/json", std::move(error->json)};
}

std::optional<Fault> LlmGuard::reply_head(Head& reply) {
  if (call_ && !reply.is_interim()) {
    const bool all_sent = context().unsent.empty();
    if (all_sent && call_->hold_head(reply)) return std::nullopt;
    call_->on_reply_head(reply);
    if (all_sent) call_->release_body();
  }
  return Guard::reply_head(reply);
}

std::optional<Fault> LlmGuard::reply_body(std::string_view bytes) {
  if (!call_) return Guard::reply_body(bytes);
  if (call_->hold_body(bytes)) return std::nullopt;
  if (auto fault = pass_held_reply()) return fault;
  return pass(call_->on_reply_body(bytes));
}

std::optional<Fault> LlmGuard::reply_end(Fields& trailers) {
  if (!call_) return Guard::reply_end(trailers);
  context().send_again = call_->retry_without_usage(*context().request);
  if (context().send_again) return std::nullopt;
  if (auto fault = pass_held_reply()) return fault;
  if (auto fault = pass(call_->on_reply_end())) return fault;
  return Guard::reply_end(trailers);
}

std::optional<Fault> LlmGuard::pass_held_reply() {
  const std::unique_ptr<llm::HeldReply> held = call_->take_held();
  if (!held) return std::nullopt;
  if (auto fault = reply_head(held->head)) return fault;
  return reply_body(held->body);
}

std::optional<Fault> LlmGuard::pass(std::string_view bytes) {
  return bytes.empty() ? std::nullopt : Guard::reply_body(bytes);
}

}  // namespace postern::proxy
