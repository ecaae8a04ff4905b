// Reads the refs that a push changes. Where the rule limits them, nothing leaves until they are known.
#pragma once

#include <memory>

#include "userspace-proxy/body/held_body.hpp"
#include "userspace-proxy/git/push_reader.hpp"
#include "userspace-proxy/guards/guard.hpp"
#include "userspace-proxy/mask/decoder.hpp"

namespace postern::proxy {

// Under any other rule it reads them only for the record.
class PushGuard final : public Guard {
 public:
  using Guard::Guard;

  std::optional<Fault> on_head(Head& request) override;
  std::optional<Fault> on_body(std::string_view bytes) override;
  std::optional<Fault> on_trailers(Fields& trailers) override;

  bool collects() const override { return push_ && push_->collects; }
  bool has_enough() const override { return push_->reader.is_done(); }
  std::optional<Fault> end_collecting(Head& request) override;
  std::string_view held_body() const override { return push_->start.view(); }
  void release_body() override {
    if (push_) push_->start.release();
  }

  std::optional<OwnReply> word_refusal(const Fault& fault) const override;
  void describe(FlowEvent& event, std::string& detail) const override;

 private:
  struct Push {
    // A later guard that signs the body may need all of it held.
    explicit Push(GuardContext& context)
        : start(context.services.guarded_bytes, context.settings().limits, UINT64_MAX,
                Reason::ambiguous_body),
          collects(context.api == Api::git) {}

    HeldBody start;  // as the client sent it
    bool collects;
    PushReader reader;
    std::unique_ptr<Decoder> decoder;
  };

  void read(std::string_view bytes);
  void end_reading();

  std::unique_ptr<Push> push_;
};

}  // namespace postern::proxy
