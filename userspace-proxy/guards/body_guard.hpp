// The two cases in which a request's body bears on its verdict: a _method field, and a Git LFS batch call.
#pragma once

#include <optional>
#include <string>

#include "common/policy/matcher.hpp"
#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/method_override.hpp"

namespace postern::proxy {

class BodyGuard {
 public:
  // For a request whose head `rule` allows.
  std::optional<Fault> begin(const Matcher& matcher, const Destination& destination, const Head& request,
                             const EgressRule& rule);
  // With a fault, the bytes must not be sent.
  std::optional<Fault> on_body(std::string_view bytes);

  // The whole body is needed before the request has a rule, and is kept here meanwhile.
  bool is_collecting() const { return collecting_; }
  std::optional<Fault> end_collecting(const Head& request);
  std::string_view collected() const { return collected_; }
  LfsOperation lfs_operation() const { return operation_; }
  // After a change of policy: has all been looked at that the new one would have had looked at?
  bool suffices(const Matcher& matcher, const Destination& destination, const Head& request,
                const EgressRule& rule) const;

 private:
  std::optional<MethodFieldWatch> watch_;
  std::string collected_;
  LfsOperation operation_ = LfsOperation::unread;
  bool collecting_ = false;
};

}  // namespace postern::proxy
