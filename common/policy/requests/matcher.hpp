// The one matcher: every verdict comes from it, or from its base.
#pragma once

#include "common/policy/connection_matcher.hpp"
#include "common/policy/requests/operation.hpp"

namespace postern {

struct RequestDecision : Decision {
  Api api = Api::none;                 // the rule allows only some of its operations here
  const Operation* refused = nullptr;  // the first that the rule does not allow, if that is the reason
};

class Matcher : public ConnectionMatcher {
 public:
  Matcher(Policy policy, std::vector<Cidr> node_allowed, std::vector<Cidr> node_local = {});
  Matcher(Matcher&&) noexcept;
  Matcher& operator=(Matcher&&) noexcept;
  ~Matcher();

  // `path` and `query` are as the client sent them; a query starts with its question mark.
  // If the first rule that matches does not allow all of the body's operations, only a later rule that lists
  // them all can.
  RequestDecision judge_request(std::string_view host, std::uint16_t port, std::string_view method,
                                std::string_view path, std::string_view query = {},
                                const BodyFacts& body = {}) const;
  // Could another method than `method` get another verdict or rule for this request?
  bool method_matters(std::string_view host, std::uint16_t port, std::string_view method,
                      std::string_view path, std::string_view query) const;

 private:
  struct Requests;
  std::unique_ptr<const Requests> requests_;
};

}  // namespace postern
