// Puts a request under a rule with an `llm` block through the model guard.
#pragma once

#include <memory>

#include "userspace-proxy/guards/guard.hpp"
#include "userspace-proxy/llm/call.hpp"

namespace postern::proxy {

class LlmGuard final : public Guard {
 public:
  using Guard::Guard;

  std::optional<Fault> on_head(Head& request) override;
  std::optional<Fault> on_body(std::string_view bytes) override {
    return collects() ? call_->on_body(bytes) : std::nullopt;
  }
  std::optional<Fault> on_rule(const EgressRule& rule) override;

  bool collects() const override { return call_ && call_->is_collecting(); }
  std::optional<Fault> end_collecting(Head& request) override;
  std::string_view held_body() const override { return call_->body(); }
  void release_body() override {
    if (call_) call_->release_body();
  }

  std::optional<Fault> send_head(Head& request) override;
  std::optional<Fault> reply_head(Head& reply) override;
  std::optional<Fault> reply_body(std::string_view bytes) override;
  std::optional<Fault> reply_end(Fields& trailers) override;
  std::optional<OwnReply> word_refusal(const Fault& fault) const override;
  void describe(FlowEvent& event, std::string& detail) const override {
    if (call_) call_->describe(event, detail);
  }

 private:
  std::optional<Fault> pass_held_reply();
  std::optional<Fault> pass(std::string_view bytes);

  std::unique_ptr<llm::Call> call_;
};

}  // namespace postern::proxy
