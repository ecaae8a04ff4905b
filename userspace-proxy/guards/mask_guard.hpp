// Keeps secrets out of the reply, and asks for a reply that can be searched.
#pragma once

#include "userspace-proxy/guards/guard.hpp"
#include "userspace-proxy/mask/reply_mask.hpp"

namespace postern::proxy {

class MaskGuard final : public Guard {
 public:
  using Guard::Guard;

  std::optional<Fault> on_route(Head& request) override {
    const bool keeps_own_signature = context().rule->inject.empty();
    if (!keeps_own_signature || context().services.secrets.empty() || !context().origin_gets_credential())
      return std::nullopt;
    return RangeWindow::check_unsigned(request);
  }
  std::optional<Fault> send_head(Head& request) override {
    mask_.prepare(request, context().origin_gets_credential());
    return Guard::send_head(request);
  }
  std::optional<Fault> reply_head(Head& reply) override {
    if (auto fault = mask_.on_head(reply)) return fault;
    return Guard::reply_head(reply);
  }
  std::optional<Fault> reply_body(std::string_view bytes) override {
    if (auto fault = mask_.on_body(bytes)) return fault;
    return later_fault_;
  }
  std::optional<Fault> reply_end(Fields& trailers) override {
    if (auto fault = mask_.on_end(trailers)) return fault;
    return later_fault_ ? later_fault_ : Guard::reply_end(trailers);
  }
  void describe(FlowEvent& event, std::string& detail) const override {
    if (mask_.found() && event.reason != Reason::secret_in_reply)
      add_note(detail, "a secret in the reply was masked");
  }

 private:
  std::optional<Fault> later_fault_;  // from the guards that get the masked body
  ReplyMask mask_{context().services.secrets, [this](std::string_view bytes) {
                    if (!later_fault_) later_fault_ = Guard::reply_body(bytes);
                  }};
};

}  // namespace postern::proxy
