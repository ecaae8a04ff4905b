// Keeps from the sandbox the tokens in the reply to a Git LFS batch call. GitLab answers a credential there
// with a new token of the same user, which is good for pushing too.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"
#include "userspace-proxy/mask/recipients.hpp"

namespace postern::proxy {

// A call may name some 2,500 objects, and each gets a link and a token.
constexpr std::size_t kMaxLfsReplyBytes = std::size_t{8} << 20U;

// Holds the whole body. After a fault, none of it may be sent.
class LfsReply {
 public:
  static bool applies(const Head& request, const Head& reply);
  // The body's length will change, so this takes it out of the head.
  static std::optional<Fault> on_head(Head& reply);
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

}  // namespace postern::proxy
