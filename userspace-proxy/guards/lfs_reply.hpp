// Keeps from the sandbox the tokens in the reply to a Git LFS batch call. GitLab answers a credential there
// with a new token of the same user, which is good for pushing too.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/guards/guard.hpp"
#include "userspace-proxy/http/message.hpp"
#include "userspace-proxy/mask/recipients.hpp"

namespace postern::proxy {

// A call may name some 2,500 objects, and each gets a link and a token.
constexpr std::size_t kMaxLfsReplyBytes = std::size_t{8} << 20U;

// Holds the whole body. After a fault, none of it may be sent.
class LfsReply {
 public:
  std::optional<Fault> on_body(std::string_view bytes);
  // Puts a placeholder for each login that goes with a link into a repository, or to one of the `recipients`:
  // the worker adds the credential there. A login for a store elsewhere stays, since nothing else would open
  // that.
  std::optional<Fault> on_end(const Recipients& recipients);

  std::string_view body() const { return body_; }
  bool withheld_token() const { return withheld_token_; }

 private:
  std::string body_;
  bool withheld_token_ = false;
};

class LfsReplyGuard final : public Guard {
 public:
  using Guard::Guard;

  std::optional<Fault> reply_head(Head& reply) override;
  std::optional<Fault> reply_body(std::string_view bytes) override {
    return reply_ ? reply_->on_body(bytes) : Guard::reply_body(bytes);
  }
  std::optional<Fault> reply_end(Fields& trailers) override;
  void describe(FlowEvent&, std::string& detail) const override {
    if (reply_ && reply_->withheld_token()) add_note(detail, "a token in the reply was withheld");
  }

 private:
  std::optional<LfsReply> reply_;
};

}  // namespace postern::proxy
